#!/usr/bin/env bash
# Cross-compiles the CPU kernels and their tests for 64-bit Arm, and runs them under QEMU.
# Arguments name folders below tests/; the default is all that test kernels.
# Needs the Debian packages g++-aarch64-linux-gnu, qemu-user and googletest.
set -euo pipefail
shopt -s globstar nullglob
cd "$(dirname "$0")/.."

out=build/arm
gtest=/usr/src/googletest
suites=("$@")
((${#suites[@]})) || suites=(linear ops)

# CMake would want Arm builds of every dependency, and the kernels need only fmt's headers.
flags="-std=c++20 -ffp-contract=off -fno-math-errno -DFMT_HEADER_ONLY -Isrc -Itests"
flags+=" -isystem $gtest/googletest/include -isystem $gtest/googlemock/include"
warnings="-Wall -Wextra -Wshadow -Werror -Wno-missing-field-initializers -Wno-restrict"

# Prints a Ninja statement for each source that Arm uses, and adds its object to `objects`.
objects=()
compile() {
  local source extra
  for source in "$@"; do
    case $source in
      *_avx*.cc) continue ;;
      "$gtest"/*) extra="-O0 -I$gtest/googletest -I$gtest/googlemock" ;;
      *_test.cc) extra="-O0 $warnings" ;;
      *_neondot.cc) extra="-O3 -march=armv8.2-a+dotprod $warnings" ;;
      *_neon.cc) extra="-O3 -march=armv8-a $warnings" ;;
      *) extra="-O2 $warnings" ;;
    esac
    objects+=("$out/${source#/}.o")
    printf 'build %s: compile %s\n  extra = %s\n' "${objects[-1]}" "$source" "$extra"
  done
}

mkdir -p $out
{
  cat <<EOF
builddir = $out
rule compile
  command = aarch64-linux-gnu-g++ $flags \$extra -MMD -MF \$out.d -c \$in -o \$out
  description = \$in
  depfile = \$out.d
rule link
  command = aarch64-linux-gnu-g++ -pthread \$in -o \$out
  description = \$out
EOF
  compile src/ops/*.cc src/ops/cpu/**/*.cc src/base/{check,float_mode,system,thread_pool}.cc tests/support/environment.cc \
    $gtest/googletest/src/gtest-all.cc $gtest/googlemock/src/{gmock-all,gmock_main}.cc
  shared=("${objects[@]}")
  for suite in "${suites[@]}"; do
    objects=()
    compile "tests/$suite"/*.cc
    echo "build $out/${suite}_test: link ${objects[*]} ${shared[*]}"
  done
} >$out/build.ninja
ninja -f $out/build.ninja -j "${JOBS:-$(nproc)}"

# QEMU's `max` has the dot product instructions, so the tests cover NEON with and without them.
for suite in "${suites[@]}"; do
  qemu-aarch64 -cpu max -L /usr/aarch64-linux-gnu "$out/${suite}_test" --gtest_brief=1
done
