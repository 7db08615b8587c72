find_library(GLOO_LIBRARY gloo REQUIRED)

lockstep_library(parallel lockstep_ops ${GLOO_LIBRARY})
