# `./run sanitize` and `./run fuzz`. Sourced by ./run, after setup.sh.

# compile_sanitized address|thread TARGET...: builds in build/KIND, which becomes $build.
compile_sanitized() {
  build=$root/build/$1
  compile_flags=(-DLOCKSTEP_SANITIZE="$1" -DCMAKE_CXX_COMPILER=clang++-19 -DLOCKSTEP_CUDA=OFF
    -DLOCKSTEP_TESTS=ON)
  install_packages sanitizers
  compile "${@:2}"
}

# sanitize address|thread
sanitize() {
  local kind=$1 name programs files status=0
  if [[ $kind == address ]]; then
    # The emulation of CUDA has a sanitizer in every build.
    programs=$(grep -ohP '^lockstep_test\(\K\w+' "$root"/tests/*/CMakeLists.txt)" fuzz"
    files=(tests/api tests/grammar --ignore tests/api/test_gpu.py)
    compile_sanitized address lockstep chat simulate grammar_walk
  else
    programs="base engine library server workers"
    files=(tests/api/test_{blocked_log,clients,constraints,http,operation,reply_memory}.py
      tests/api/test_{streaming_input,transport,workers}.py)
    compile_sanitized thread lockstep chat
  fi
  for name in $programs; do compile "${name}_test"; done
  use_python development
  cd "$root"
  find_test_inputs

  # A worker that dies is replaced, and no test need notice. So any process that has something to
  # report, a failed CHECK too, leaves a file here.
  local reports=$build/reports
  rm -rf "$reports"
  mkdir "$reports"
  local common="log_path=$reports/report:handle_abort=1"
  export ASAN_OPTIONS=$common UBSAN_OPTIONS=$common:print_stacktrace=1
  export TSAN_OPTIONS=$common:second_deadlock_stack=1
  export LOCKSTEP_BINARY=$build/lockstep LOCKSTEP_TEST_SANITIZER=$kind

  ctest --test-dir "$build" --parallel "$(nproc)" --output-on-failure --timeout 0 \
    --tests-regex "^($(xargs <<<"$programs" | tr ' ' '|'))$" || status=1
  if [[ $kind == address ]]; then "$build/tests/simulator/simulate" 300 || status=1; fi
  pytest --quiet "${files[@]}" || status=1
  if compgen -G "$reports/*" >/dev/null; then
    cat "$reports"/*
    fail "The $kind sanitizer's reports are in $reports."
  fi
  ((status == 0)) || fail "Tests failed under the $kind sanitizer, which itself reported nothing."
  say "The $kind sanitizer reported nothing."
}

run_sanitizers() {
  case "$*" in
    "") sanitize address; sanitize thread ;;
    address | thread) sanitize "$1" ;;
    *) fail "Usage: ./run sanitize [address|thread]" ;;
  esac
}

# run_fuzzers [TARGET|all] [CPU_SECONDS]. Each goes on from the corpus that its last run left.
run_fuzzers() {
  local seconds=${2:-300} fuzzer known name folder dictionary
  [[ $# -le 2 && $seconds =~ ^[1-9][0-9]*$ ]] || fail "Usage: ./run fuzz [TARGET|all] [SECONDS]"
  compile_sanitized address fuzzer
  cd "$root"
  fuzzer=$build/tests/fuzz/fuzzer
  known=$("$fuzzer")
  if [[ ${1:-all} != all ]]; then
    known=$(grep -xF -- "$1" <<<"$known") || fail "The targets are:" $("$fuzzer")
  fi
  for name in $known; do
    folder=$build/fuzz/$name
    mkdir -p "$folder/corpus" "$folder/tmp"
    dictionary=()
    if [[ -e tests/fuzz/$name.dict ]]; then dictionary=(-dict="tests/fuzz/$name.dict"); fi
    # Leaks are looked for once, at the end: caches make most inputs look like one.
    if ! TMPDIR=$folder/tmp UBSAN_OPTIONS=print_stacktrace=1 "$fuzzer" --target="$name" \
      --cpu-seconds="$seconds" "$folder/corpus" "${dictionary[@]}" -artifact_prefix="$folder/" \
      -max_len=8192 -entropic_scale_per_exec_time=1 -detect_leaks=0 -print_final_stats=1 \
      &>"$folder/log"; then
      tail -n 60 "$folder/log" >&2
      fail "$name has a finding. To repeat it: $fuzzer --target=$name FILE"
    fi
    rm -r "$folder/tmp"
    awk -v name="$name" -v seconds="$seconds" '
      / cov: / { for (i = 1; i < NF; ++i) if ($i == "cov:") edges = $(i + 1) }
      /number_of_executed_units/ { inputs = $2 }
      END { printf "%-12s no finding in %d s: %d inputs, %d edges\n", name, seconds, inputs, edges }
    ' "$folder/log"
  done
}
