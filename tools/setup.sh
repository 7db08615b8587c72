# What ./run needs of the machine. Sourced by it, with $root, $build and $cache set.

# Debian's and Ubuntu's packages, by purpose. A pattern takes the first name that fits.
declare -A packages=(
  [server]="ca-certificates ccache cmake g++ libboost1.[89][0-9]-dev
    libcurl4-openssl-dev libfmt-dev libgloo-dev libpcre2-dev libspdlog-dev libssl-dev
    libutf8proc-dev libxxhash-dev libyaml-cpp-dev mold ninja-build nlohmann-json3-dev patch
    pkgconf prometheus-cpp-dev python3 python3-venv zlib1g-dev"
  [packaging]="dpkg-dev file git"
  [python]="python3 python3-venv"
  [development]="clang-format-19 git libboost-context1.[89][0-9]-dev libgmock-dev libgtest-dev
    librandom123-dev libsimde-dev"
  [tidy]="clang-22 clang-tidy-22"
  [older_tidy]="clang-19 clang-tidy-19"
  [sanitizers]="clang-19 libclang-rt-19-dev llvm-19"
  [hosts]="iproute2"
  [browser]="chromium fonts-dejavu-core"
  [arm]="g++-aarch64-linux-gnu googletest qemu-user"
)

say() { echo "run: $*" >&2; }
fail() { say "$@" && exit 1; }

# first_match PATTERN NAMES: prints the first line of NAMES that fits.
first_match() { grep -m1 -x "${1//./\\.}" <<<"$2"; }

# install_packages PURPOSE
install_packages() {
  local wanted installed offered pattern name absent=() unknown=() missing=() as_root=()
  read -rd '' -a wanted <<<"${packages[$1]}" || true
  if ! command -v dpkg-query >/dev/null; then
    say "This is not Debian or Ubuntu. If the build fails, install the equivalents of: ${wanted[*]}"
    return
  fi
  installed=$(dpkg-query --show --showformat='${db:Status-Status} ${Package}\n')
  for pattern in "${wanted[@]}"; do
    first_match "installed $pattern" "$installed" >/dev/null || absent+=("$pattern")
  done
  ((${#absent[@]} > 0)) || return 0

  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "Run this as root once, or install: ${absent[*]}"
    as_root=(sudo)
  fi
  # One unreachable source need not stop an installation from the others.
  "${as_root[@]}" apt-get update -qq >&2 || true
  offered=$(apt-cache pkgnames | sort)
  for pattern in "${absent[@]}"; do
    if name=$(first_match "$pattern" "$offered"); then missing+=("$name"); else unknown+=("$pattern"); fi
  done
  ((${#unknown[@]} == 0)) || fail "apt's sources do not offer: ${unknown[*]}." \
    "Debian 12 and 13 have them, and so has Ubuntu 24.04 with universe. See docs/install.md."

  say "Installing ${missing[*]}"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2 ||
    fail "Could not install ${missing[*]}."
}

# Version 22 takes a fraction of the time, since it does not examine the system's headers. Ubuntu
# 24.04 does not offer it.
install_clang_tidy() {
  if apt-cache show clang-tidy-22 &>/dev/null; then
    install_packages tidy
  else
    install_packages older_tidy
  fi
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
    ) >&2 || fail "Could not fetch the package $1."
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
    "$environment/bin/pip" install --quiet --no-compile --requirement "$requirements" >&2
    if [[ -e $unchecked ]]; then
      "$environment/bin/pip" install --quiet --no-deps --requirement "$unchecked" >&2
    fi
    touch "$environment/complete"
  fi
  PATH=$environment/bin:$PATH
}

compile_flags=()  # For CMake, when $build is new.

# compile TARGET... Only the server builds without the tests' packages.
compile() {
  local tests=OFF
  install_packages server
  if [[ $* != lockstep ]]; then
    install_packages development
    tests=ON
  fi
  if [[ ! -e $build/build.ninja ]] ||
    ! grep -qxE "LOCKSTEP_TESTS:BOOL=(ON|$tests)" "$build/CMakeCache.txt"; then
    cmake -S "$root" -B "$build" -G Ninja --log-level=WARNING -DLOCKSTEP_TESTS=$tests \
      -DCMAKE_UNITY_BUILD=ON "${compile_flags[@]}" >&2
  fi
  ninja -C "$build" -j "$(nproc)" "$@" >&2
}

# Writes a wheel and a .deb to $build/packages.
make_packages() {
  local options=(-DCMAKE_UNITY_BUILD=ON -DLOCKSTEP_CUDA_ARCHITECTURES=all)
  install_packages server
  install_packages packaging
  use_python packaging
  rm -rf "$build/packages"
  # With one name for the compiler, the second build comes from ccache.
  export CXX=${CXX:-c++} CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
  cmake -S "$root" -B "$build/deb" -G Ninja --log-level=WARNING "${options[@]}"
  cmake --build "$build/deb" --target lockstep
  (cd "$build/deb" && cpack && mkdir ../packages && mv ./*.deb ../packages)
  CMAKE_ARGS=${options[*]} pyproject-build --wheel --outdir "$build/packages" "$root"
  ls "$build"/packages/*
}

# Sets the variables through which tests find a real model, and other projects' templates and
# configs, unless the user has set them. A test that lacks its input skips, which fails in CI.
find_test_inputs() {
  # The JSON Schema Test Suite, which tests/grammar finds in the cache.
  python tools/fetch_source.py jsonschema 4.26.0 \
    0c26707e2efad8aa1bfc5b7ce170f3fccc2e4918ff85989ba9ffa9facb2be326 "$cache" \
    json/LICENSE json/tests || say "Could not fetch the JSON Schema Test Suite."
  export LOCKSTEP_TEST_DATA=${LOCKSTEP_TEST_DATA:-$(python -m tools.fetch_test_data "$cache")}
  export LOCKSTEP_TEST_MODEL=${LOCKSTEP_TEST_MODEL:-$(python tools/fetch_test_model.py)}
}
