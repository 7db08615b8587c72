lockstep_library(draft lockstep_base)
