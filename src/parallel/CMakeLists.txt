find_library(GLOO_LIBRARY gloo REQUIRED)

lockstep_library(parallel lockstep_cuda ${GLOO_LIBRARY})
