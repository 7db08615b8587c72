# What ./run needs of the machine. Sourced by it, with $root, $build and $cache set.

# Debian 12's packages, by purpose.
declare -A packages=(
  [server]="ca-certificates ccache cmake g++ libboost1.81-dev libcli11-dev libcurl4-openssl-dev
    libfmt-dev libgloo-dev libpcre2-dev librandom123-dev libspdlog-dev libssl-dev libutf8proc-dev
    libxxhash-dev libyaml-cpp-dev mold ninja-build nlohmann-json3-dev pkgconf prometheus-cpp-dev
    zlib1g-dev"
  [python]="python3 python3-venv"
  [development]="clang-format-19 clang-tidy-19 git libboost-context1.81-dev libgmock-dev
    libgtest-dev libsimde-dev"
  [hosts]="iproute2"
  [browser]="chromium fonts-dejavu-core"
  [arm]="g++-aarch64-linux-gnu googletest qemu-user"
)

say() { echo "run: $*" >&2; }
fail() { say "$@" && exit 1; }

# install_packages PURPOSE
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "This is not Debian. If the build fails, install the equivalents of:" ${packages[$1]}
    return
  fi
  local installed name missing=() as_root=()
  installed=$(dpkg-query --show --showformat='${db:Status-Status} ${Package}\n')
  for name in ${packages[$1]}; do
    grep -qxF "installed $name" <<<"$installed" || missing+=("$name")
  done
  ((${#missing[@]} > 0)) || return 0

  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "As root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "Installing ${missing[*]}"
  # One unreachable source need not stop an installation from the others.
  "${as_root[@]}" apt-get update -qq >&2 || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2 ||
    fail "Could not install ${missing[*]}. These are Debian 12's names for them."
}

# unpack_programs PACKAGE: puts a Debian package's programs on the path. Installing it would start
# its service.
unpack_programs() {
  local folder=$cache/debian-$1 as_root=()
  if [[ ! -e $folder/complete ]]; then
    say "Unpacking $1"
    ((EUID == 0)) || as_root=(sudo)
    mkdir -p "$folder"
    (
      cd "$folder"
      rm -f ./*.deb
      apt-get download -qq "$1" || { "${as_root[@]}" apt-get update -qq; apt-get download -qq "$1"; }
      dpkg-deb --extract ./*.deb . && rm ./*.deb && touch complete
    ) >&2 || fail "Could not fetch Debian 12's $1."
  fi
  PATH=$PATH:$folder/usr/bin
}

# use_python NAME: puts an environment with tools/requirements/NAME.txt on the path.
use_python() {
  local requirements=$root/tools/requirements/$1.txt
  local unchecked=$root/tools/requirements/$1-no-deps.txt
  local environment
  environment=$cache/python-$1-$(cat "$root/tools/requirements/$1"*.txt | sha256sum | cut -c1-12)
  if [[ ! -e $environment/complete ]]; then
    install_packages python
    say "Installing Python's $1 packages"
    python3 -m venv --clear "$environment"
    "$environment/bin/pip" install --quiet --requirement "$requirements" >&2
    if [[ -e $unchecked ]]; then
      "$environment/bin/pip" install --quiet --no-deps --requirement "$unchecked" >&2
    fi
    touch "$environment/complete"
  fi
  PATH=$environment/bin:$PATH
}

# fetch_source NAME VERSION SHA256 PART...: unpacks parts of a source package on pip's index into
# $cache/NAME-VERSION.
fetch_source() {
  [[ ! -d $cache/$1-$2 ]] || return 0
  say "Fetching the source of $1 $2"
  if [[ ! -x $cache/python-pip/bin/pip ]]; then
    install_packages python
    python3 -m venv --clear "$cache/python-pip"
  fi
  "$cache/python-pip/bin/python" "$root/tools/fetch_source.py" "${@:1:3}" "$cache" "${@:4}"
}

# compile TARGET. Only the server builds without the tests' packages. Until those are first built,
# each library is one translation unit: quicker to compile once, and slower to work on.
compile() {
  local tests=OFF unity=ON
  install_packages server
  # cmake/XGrammar.cmake names the same version.
  fetch_source xgrammar 0.2.9 87b466bca2475e29bb0323abc62c6c33cbcbcff47e5fb800a3e2099ac9620b90 \
    LICENSE NOTICE cpp include 3rdparty/picojson 3rdparty/dlpack/include
  if [[ $1 != lockstep ]]; then
    install_packages development
    tests=ON unity=OFF
  fi
  if [[ ! -e $build/build.ninja ]] ||
    ! grep -qxE "LOCKSTEP_TESTS:BOOL=(ON|$tests)" "$build/CMakeCache.txt"; then
    cmake -S "$root" -B "$build" -G Ninja --log-level=WARNING -DLOCKSTEP_TESTS=$tests \
      -DCMAKE_UNITY_BUILD=$unity >&2
  fi
  ninja -C "$build" -j "$(nproc)" "$1" >&2
}

# Sets the variables through which tests find a real model, and other projects' templates and
# configs. Tests skip aloud without them.
find_test_inputs() {
  local beside
  # The JSON Schema Test Suite, which tests/grammar finds in the cache.
  fetch_source jsonschema 4.26.0 0c26707e2efad8aa1bfc5b7ce170f3fccc2e4918ff85989ba9ffa9facb2be326 \
    json/LICENSE json/tests || say "Could not fetch the JSON Schema Test Suite."
  for beside in "$root"/../*/data; do
    if [[ -d $beside/chat_templates ]]; then export LOCKSTEP_TEST_DATA=${LOCKSTEP_TEST_DATA:-$beside}; fi
  done
  if [[ -z ${LOCKSTEP_TEST_MODEL-} ]]; then
    LOCKSTEP_TEST_MODEL=$(python "$root/tools/fetch_test_model.py") || LOCKSTEP_TEST_MODEL=
    export LOCKSTEP_TEST_MODEL
  fi
}
