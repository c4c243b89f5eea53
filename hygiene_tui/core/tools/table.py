"""Every ecosystem, and the lists that follow from them. To add one, write its entry and name it here."""

from hygiene_tui.core.tools.installs import INSTALLS, WORKTRUNK
from hygiene_tui.core.tools.managed import DART, DOTNET, ELIXIR, GRADLE, MAVEN, PHP, RUBY, TERRAFORM
from hygiene_tui.core.tools.native import BAZEL, CMAKE, GO, HASKELL, RUST, SWIFT, ZIG
from hygiene_tui.core.tools.node import NODE
from hygiene_tui.core.tools.python import PYTHON

# The first rule that a folder meets judges it, and an environment or a CMake build can have any name.
ECOSYSTEMS = (
    *(PYTHON, CMAKE, NODE, RUST, GO, MAVEN, GRADLE, SWIFT, ZIG),
    *(DOTNET, ELIXIR, PHP, RUBY, DART, HASKELL, TERRAFORM, BAZEL, INSTALLS, WORKTRUNK),
)
MANIFESTS = tuple(glob for ecosystem in ECOSYSTEMS for glob in ecosystem.manifests)
LOCKFILES = tuple(name for ecosystem in ECOSYSTEMS for name in ecosystem.lockfiles)
DEPENDENCY_FOLDERS = frozenset(
    name
    for ecosystem in ECOSYSTEMS
    for rule in ecosystem.scratch
    if rule.holds_dependencies
    for name in rule.names
)
CACHES = {cache.name: cache for ecosystem in ECOSYSTEMS for cache in ecosystem.caches}
# Every variable that can move a cache.
CACHE_VARIABLES = frozenset(
    place[1:].partition("/")[0]
    for cache in CACHES.values()
    for place in cache.places
    if place.startswith("$")
)
