#!/bin/sh
# Install the four agent tools into FOLDER, for test_real_agents.py:
#   tests/harness/hooks/install_agents.sh FOLDER
#   REAL_AGENTS=FOLDER .venv/bin/pytest tests/harness/hooks/test_real_agents.py
set -eu
mkdir -p "${1:?name a folder}"
npm install --ignore-scripts --prefix "$1" \
    @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 @google/gemini-cli@0.72.0 opencode-ai@1.19.5
