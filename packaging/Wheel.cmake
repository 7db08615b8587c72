# A wheel carries the shared libraries whose versions differ between distributions. It leaves to the
# system those that need its security updates and certificates.

set_target_properties(lockstep PROPERTIES INSTALL_RPATH $ORIGIN/../lib/lockstep
                                          BUILD_WITH_INSTALL_RPATH ON)
# Unlike a RUNPATH, an RPATH also serves the libraries' own dependencies.
target_link_options(lockstep PRIVATE LINKER:--disable-new-dtags)

lockstep_notices(server "
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES [[$<TARGET_FILE:lockstep>]] RESOLVED_DEPENDENCIES_VAR paths
       PRE_EXCLUDE_REGEXES ^ld-linux [[^lib(c|m|dl|rt|pthread|gcc_s|stdc..|curl|ssl|crypto|z)[.]so]])
  set(files)
  foreach(path IN LISTS paths)
    cmake_path(GET path FILENAME name)
    file(REAL_PATH \${path} path)  # A wheel cannot hold links.
    file(INSTALL \${path} DESTINATION [[${SKBUILD_DATA_DIR}/lib/lockstep]] RENAME \${name})
    list(APPEND files \${name})
  endforeach()")
