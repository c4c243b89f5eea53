"""Moved to `hygiene_tui.system.git.remotes`."""

from hygiene_tui.system.git.remotes import main_remote as main_remote
from hygiene_tui.system.git.remotes import main_url as main_url
from hygiene_tui.system.git.remotes import project_of as project_of
from hygiene_tui.system.git.remotes import remote_names as remote_names
from hygiene_tui.system.git.remotes import without_credentials as without_credentials
