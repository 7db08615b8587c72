# Finds nvcc and chooses architectures. LOCKSTEP_NVCC is false if the back end is not to be built.
#
# Kernels go through custom commands, since CMake before 3.25.2 cannot ask nvcc for C++20.

option(LOCKSTEP_CUDA "Build the CUDA back end if there is an nvcc" ON)
set(LOCKSTEP_CUDA_ARCHITECTURES native CACHE STRING
    "native (this machine's GPUs, or 80 without any), all, or a list such as 89;90")
set(LOCKSTEP_ALL_CUDA_ARCHITECTURES 80 89 90 100 120)

set(LOCKSTEP_NVCC OFF)
if(LOCKSTEP_CUDA AND NOT CMAKE_CROSSCOMPILING)
  find_package(CUDAToolkit QUIET)
endif()
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE)
  return()
elseif(CUDAToolkit_VERSION VERSION_LESS 12.8)
  message(WARNING "Building without the CUDA back end, which needs CUDA 12.8 or later. "
                  "${CUDAToolkit_NVCC_EXECUTABLE} is ${CUDAToolkit_VERSION}.")
  return()
endif()
set(LOCKSTEP_NVCC ${CUDAToolkit_NVCC_EXECUTABLE})

# lockstep_cuda_architectures(OUT): what LOCKSTEP_CUDA_ARCHITECTURES stands for here.
function(lockstep_cuda_architectures out)
  set(chosen ${LOCKSTEP_CUDA_ARCHITECTURES})
  if(chosen STREQUAL "all")
    set(chosen ${LOCKSTEP_ALL_CUDA_ARCHITECTURES})
  elseif(chosen STREQUAL "native")
    execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                    OUTPUT_VARIABLE present ERROR_QUIET TIMEOUT 30)
    execute_process(COMMAND ${LOCKSTEP_NVCC} --list-gpu-code OUTPUT_VARIABLE known)
    string(REGEX MATCHALL "[0-9]+\\.[0-9]" present "${present}")
    set(chosen "")
    foreach(capability IN LISTS present)
      string(REPLACE "." "" capability ${capability})
      if(capability GREATER_EQUAL 80 AND known MATCHES "sm_${capability}\n")
        list(APPEND chosen ${capability})
      endif()
    endforeach()
    list(REMOVE_DUPLICATES chosen)
    if(NOT chosen)
      set(chosen 80)
    endif()
  endif()
  set(${out} ${chosen} PARENT_SCOPE)
endfunction()

# lockstep_kernels(OUT FOLDER ARCHITECTURES SOURCE...): objects in FOLDER, with machine code for each
# architecture. They also get sm_80's PTX, which the driver compiles for any other GPU.
function(lockstep_kernels out folder architectures)
  # The recipes fix each rounding. The last three are nvcc's defaults. ccache would take the short
  # -gencode for a debugging flag, and share nothing between folders.
  set(flags -std=c++20 -O2 --expt-relaxed-constexpr --fmad=false --prec-div=true --prec-sqrt=true
            --ftz=false -ccbin ${CMAKE_CXX_COMPILER} -I${PROJECT_SOURCE_DIR}/src
            -diag-suppress=1675  # `#pragma GCC` in the headers that the CPU shares.
            --generate-code arch=compute_80,code=compute_80)
  foreach(architecture IN LISTS architectures)
    if(architecture EQUAL 90)
      # Every sm_90 card runs this code, and only this code may use wgmma.
      list(APPEND flags --generate-code arch=compute_90a,code=sm_90a)
    elseif(architecture GREATER_EQUAL 80)
      list(APPEND flags --generate-code arch=compute_80,code=sm_${architecture})
    else()
      message(FATAL_ERROR "LOCKSTEP_CUDA_ARCHITECTURES has ${architecture}; the least is 80.")
    endif()
  endforeach()
  # A register spill fails the tests' build. It is no reason to refuse a user a server.
  if(LOCKSTEP_TESTS)
    list(APPEND flags -Werror all-warnings -Xptxas -warn-spills)
  endif()
  if(CMAKE_POSITION_INDEPENDENT_CODE)
    list(APPEND flags -Xcompiler -fPIC)
  endif()

  set(objects "")
  file(MAKE_DIRECTORY ${folder})
  foreach(source IN LISTS ARGN)
    get_filename_component(name ${source} NAME)
    set(object ${folder}/${name}.o)
    add_custom_command(
      OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d VERBATIM
      COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${LOCKSTEP_NVCC} ${flags}
              -MD -MF ${object}.d -c ${source} -o ${object}
      COMMENT "Building CUDA object ${name}.o for ${architectures}")
    list(APPEND objects ${object})
  endforeach()
  set(${out} ${objects} PARENT_SCOPE)
endfunction()
