"""`hygiene init`: set a machine or a project up, without changing what a person wrote."""
