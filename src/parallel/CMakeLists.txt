lockstep_library(parallel lockstep_cuda ${GLOO_LIBRARY})
