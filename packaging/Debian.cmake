# `cpack` makes a .deb of the server, with a systemd unit.

set(debian ${CMAKE_CURRENT_LIST_DIR}/debian)
set(service COMPONENT service EXCLUDE_FROM_ALL)
install(FILES ${debian}/lockstep.service DESTINATION lib/systemd/system ${service})
# It may hold keys, and only systemd reads it.
install(FILES ${debian}/lockstep.default DESTINATION /etc/default RENAME lockstep
        PERMISSIONS OWNER_READ OWNER_WRITE ${service})
install(FILES ${CMAKE_CURRENT_LIST_DIR}/NOTICE TYPE DOC RENAME copyright ${service})
install(FILES ${CMAKE_CURRENT_LIST_DIR}/grafana-dashboard.json TYPE DOC ${service})

set(CPACK_GENERATOR DEB)
set(CPACK_COMPONENTS_ALL server service)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PACKAGE_CONTACT "The Lockstep maintainers" CACHE STRING "The .deb's Maintainer field")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "LLM inference server whose speculation changes no reply")
set(CPACK_PACKAGE_DESCRIPTION "Lockstep takes vLLM's launch lines and clients.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA
    ${debian}/conffiles ${debian}/postinst ${debian}/prerm ${debian}/postrm)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
