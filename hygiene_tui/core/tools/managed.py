"""Catalogue entries for the JVM, .NET, Elixir, PHP, Ruby, Dart and Terraform."""

from dataclasses import replace

from hygiene_tui.core.tools.ecosystem import (
    BY_FIRST_BYTES,
    HEX,
    REMADE,
    TAG,
    Cache,
    ContentType,
    Ecosystem,
    Proof,
    Rule,
    vendored,
)

_GRADLE = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
_DOTNET = ("*.csproj", "*.fsproj", "*.vbproj")
_ANDROID = Proof(
    compiled=r"(?:.*/)?(?:classes|libs|tmp|outputs|generated|flutter_assets|Build|Release|Debug|bundle|ios|macos)/.*",
    layout=r"(?:[^/]+/)?(?:intermediates|kotlin|\.transforms|flutter_build)/.*",
)
_TARGET = Rule(
    label="maven target",
    names=("target",),
    proof=Proof(
        contents=ContentType.MAVEN_OUTPUT,
        compiled=r"(?:(?:test-)?classes|scala-[\d.]+|streams|quarkus-app|[^/]+/WEB-INF)/.*",
    ),
    keeps_reports=True,
)
_OF_DOTNET = Proof(
    contents=ContentType.DOTNET_OUTPUT, compiled=r"(?:.*/)?(?:publish|ref|refint)/.*|.*/apphost"
)

MAVEN = Ecosystem(
    name="Maven and sbt",
    disk_filling_commands="mvnw?(?: clean)? (?:compile|package|install|verify)|sbt (?:compile|assembly)",
    manifests=("pom.xml", "build.sbt"),
    checks=("pom.xml", "mvn -q compile", "mvn -q test"),
    scratch=(
        replace(_TARGET, beside=("pom.xml",), command="mvn package"),
        replace(_TARGET, label="sbt target", beside=("build.sbt",), command="sbt compile"),
    ),
    caches=(
        Cache(
            name="Maven repository",
            places=("~/.m2/repository",),
            holds=r".*/|.*\.xml(\.sha1)?|.*\.properties",
            signs=("org/apache/maven",),
            way_back="the next build downloads what was published",
            caution="it also holds what `mvn install` built here, which no download brings back",
        ),
    ),
)

GRADLE = Ecosystem(
    name="Gradle",
    disk_filling_commands=r"gradlew?(?: clean)? (?:build|assemble\w*)",
    manifests=_GRADLE,
    lockfiles=("gradle.lockfile",),
    checks=("gradlew", "./gradlew assemble", "./gradlew test"),
    scratch=(
        Rule(
            label="gradle output",
            names=("build",),
            beside=_GRADLE,
            proof=_ANDROID,
            keeps_reports=True,
            command="gradle assemble",
            command_by_lockfile=(("gradlew", "./gradlew assemble"),),
        ),
        Rule(
            label="gradle output",
            names=(".gradle",),
            beside=_GRADLE,
            proof=Proof(layout=r"[^/]+/.*\.(?:bin|lock)|[^/]+/(?:gc|cache)\.properties"),
            way_back=REMADE,
        ),
    ),
    caches=(
        Cache(
            name="Gradle cache",
            places=("$GRADLE_USER_HOME/caches", "~/.gradle/caches"),
            holds=rf"\d[\w.-]*/|[a-z-]+-\d+/|keyrings/|{TAG}|[\w-]+\.(lock|properties)",
            signs=("modules-[0-9]*", "journal-[0-9]*"),
            proof=replace(
                BY_FIRST_BYTES,
                layout=rf".*/{HEX}{{30,}}(?:/.*)?|[^/]+/generated-gradle-jars/[^/]+\.jar|.*\.(?:bin|lock)|{TAG}",
            ),
            way_back="the next build downloads and compiles what it needs",
        ),
    ),
)

DOTNET = Ecosystem(
    name=".NET",
    disk_filling_commands="dotnet (?:build|restore|publish)",
    manifests=_DOTNET,
    scratch=(
        Rule(
            label=".net output",
            names=("bin",),
            beside=_DOTNET,
            proof=_OF_DOTNET,
            own_names=r"(?i)debug.*|release.*|x64|x86|arm64|any ?cpu|net.*|\..*",
            command="dotnet build",
        ),
        Rule(label=".net output", names=("obj",), beside=_DOTNET, proof=_OF_DOTNET, command="dotnet build"),
    ),
)

ELIXIR = Ecosystem(
    name="Elixir",
    disk_filling_commands=r"mix (?:compile|deps\.get|deps\.compile)",
    manifests=("mix.exs",),
    lockfiles=("mix.lock",),
    scratch=(
        Rule(
            label="elixir build",
            names=("_build",),
            beside=("mix.exs",),
            proof=BY_FIRST_BYTES,
            command="mix compile",
        ),
        Rule(
            label="elixir deps",
            names=("deps",),
            beside=("mix.exs",),
            proof=Proof(inner=vendored("[^/]+", ".hex"), listed_in=("../mix.lock", r'"(\w+)"(?::| =>)')),
            holds_dependencies=True,
            has_common_name=True,
            command="mix deps.get",
            command_by_lockfile=(("mix.lock", "mix deps.get"),),
        ),
    ),
)

PHP = Ecosystem(
    name="PHP",
    disk_filling_commands="composer (?:install|update|require)",
    manifests=("composer.json",),
    lockfiles=("composer.lock",),
    scratch=(
        Rule(
            label="composer vendor",
            names=("vendor",),
            beside=("composer.json",),
            holds=("autoload.php",),
            proof=Proof(
                inner=vendored("[^/]+/[^/]+"),
                listed_in=("composer/installed.json", r'"name": ?"([^/"]+/[^/"]+)"'),
            ),
            holds_dependencies=True,
            command="composer install",
            command_by_lockfile=(("composer.lock", "composer install"),),
        ),
    ),
)

RUBY = Ecosystem(
    name="Ruby",
    disk_filling_commands="(?:bundle|gem) install",
    manifests=("Gemfile",),
    lockfiles=("Gemfile.lock",),
)

DART = Ecosystem(
    name="Dart",
    disk_filling_commands="(?:dart|flutter) (?:pub get|build)",
    manifests=("pubspec.yaml",),
    scratch=(
        Rule(
            label="dart tool",
            names=(".dart_tool",),
            beside=("pubspec.yaml",),
            proof=_ANDROID,
            command="dart pub get",
        ),
        Rule(
            label="flutter build",
            names=("build",),
            beside=("pubspec.yaml",),
            proof=_ANDROID,
            keeps_reports=True,
            way_back="flutter build",  # it needs a platform
        ),
    ),
)

TERRAFORM = Ecosystem(
    name="Terraform",
    disk_filling_commands="(?:terraform|tofu) init",
    manifests=("*.tf",),
    scratch=(
        Rule(
            label="terraform",
            names=(".terraform",),
            beside=("*.tf",),
            proof=BY_FIRST_BYTES,
            own_names=r"providers|modules|plugins|\..*",  # `environment` selects the workspace
            command="terraform init",
        ),
    ),
)
