lockstep_library(parsing lockstep_text yaml-cpp)
# This code runs once, and compiles faster unoptimised.
target_compile_options(lockstep_parsing PRIVATE -O0)
