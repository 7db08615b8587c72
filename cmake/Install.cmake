# What `cmake --install` copies: the components `server` and `library`. A wheel and a .deb hold the
# server, and what packaging/ adds for each.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

if(SKBUILD)
  set(CMAKE_INSTALL_BINDIR ${SKBUILD_SCRIPTS_DIR})
  set(CMAKE_INSTALL_DOCDIR ${SKBUILD_METADATA_DIR}/licenses)
endif()

install(TARGETS lockstep COMPONENT server)

# lockstep_notices(COMPONENT CODE): installs the licence of each file that CODE names in `files`.
function(lockstep_notices component code)
  install(CODE "${code}
                set(folder [[${CMAKE_INSTALL_DOCDIR}/third-party]])
                include([[${CMAKE_CURRENT_FUNCTION_LIST_DIR}/Notices.cmake]])"
          COMPONENT ${component})
endfunction()

set(notices DESTINATION ${CMAKE_INSTALL_DOCDIR}/third-party COMPONENT server)
install(FILES LICENSE packaging/NOTICE DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT server)
install(FILES ${LOCKSTEP_XGRAMMAR_SOURCE}/NOTICE RENAME xgrammar.txt ${notices})
# Its licence is the comment with which it begins.
file(READ ${LOCKSTEP_XGRAMMAR_SOURCE}/3rdparty/picojson/picojson.h picojson)
string(FIND "${picojson}" "#pragma once" length)
string(SUBSTRING "${picojson}" 0 ${length} picojson)
file(WRITE ${PROJECT_BINARY_DIR}/picojson.txt "${picojson}")
install(FILES ${PROJECT_BINARY_DIR}/picojson.txt ${notices})
# The headers whose code is compiled in.
lockstep_notices(server "set(files include/boost/version.hpp include/fmt/core.h
    include/gloo/context.h include/nlohmann/json.hpp include/prometheus/registry.h
    include/spdlog/logger.h include/xxhash.h include/yaml-cpp/yaml.h)")

set(layers ${LOCKSTEP_LAYERS} cuda)
list(REMOVE_ITEM layers library cli)
list(TRANSFORM layers PREPEND lockstep_)
set_target_properties(lockstep_public PROPERTIES EXPORT_NAME lockstep)
install(TARGETS lockstep_public ${layers} xgrammar EXPORT lockstep-targets
        ARCHIVE DESTINATION ${CMAKE_INSTALL_LIBDIR}/lockstep COMPONENT library
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/lockstep TYPE INCLUDE COMPONENT library)

if(LOCKSTEP_NVCC)
  set(with_cuda TRUE)
else()
  set(with_cuda FALSE)
endif()
set(config ${PROJECT_BINARY_DIR}/lockstep-config)
configure_file(cmake/lockstep-config.cmake.in ${config}.cmake @ONLY)
write_basic_package_version_file(${config}-version.cmake COMPATIBILITY SameMajorVersion)
set(package DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/lockstep COMPONENT library)
install(EXPORT lockstep-targets NAMESPACE lockstep:: ${package})
install(FILES ${config}.cmake ${config}-version.cmake cmake/Dependencies.cmake ${package})
