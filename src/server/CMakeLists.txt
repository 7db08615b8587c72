find_package(Boost 1.81 REQUIRED)
find_package(OpenSSL REQUIRED)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)

lockstep_library(server lockstep_protocol)
target_link_libraries(lockstep_server PRIVATE Boost::headers OpenSSL::SSL PkgConfig::prometheus)
lockstep_embed(lockstep_server OpenApiDocument openapi.json)
