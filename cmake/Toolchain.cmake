# Language, arithmetic and warning flags for every target.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# The compiler may not fuse a multiply with an add: a recipe says where it rounds.
add_compile_options(-ffp-contract=off -fno-math-errno)
add_compile_options(-Wall -Wextra -Wshadow -Wnon-virtual-dtor)
# A newer compiler's warning is no reason to refuse a user a server.
if(LOCKSTEP_TESTS)
  add_compile_options(-Werror)
endif()
# Options are structs with designated initialisers, which leave fields out on purpose.
add_compile_options(-Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 reports overlapping copies inside std::string's operator+ (GCC bug 105329).
  add_compile_options(-Wno-restrict)
endif()

# With -DCMAKE_UNITY_BUILD=ON, as ./run builds, a target's sources are joined into a few translation
# units, so that their headers are compiled once. A unit of this size takes about half a minute.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 32)
if(CMAKE_UNITY_BUILD)
  # A unit names its sources by absolute paths. Without them, checkouts share ccache's entries.
  add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
  # GCC takes a source that is included for a header.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endif()

# In its depend mode, ccache does not preprocess a source before compiling it. The sloppiness
# lets it cache what uses a precompiled header.
find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER
      ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_DEPEND=1
      CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
endif()

find_program(MOLD mold)
if(MOLD AND NOT CMAKE_CROSSCOMPILING AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 12.1)
  add_link_options(-fuse-ld=mold)
endif()
