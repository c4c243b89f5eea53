cmake_minimum_required(VERSION 3.10)
project(sim NONE)
option(FAST "" OFF)
