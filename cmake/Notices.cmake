# Runs during an installation: copies into `folder` the copyright file of each Debian package that
# owns one of `files`, which are the ends of paths.

cmake_path(ABSOLUTE_PATH folder BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
foreach(file IN LISTS files)
  execute_process(COMMAND dpkg-query --search */${file} OUTPUT_VARIABLE owners ERROR_QUIET)
  string(REGEX MATCH "^[^:,]+" owner "${owners}")
  if(owner AND EXISTS /usr/share/doc/${owner}/copyright)
    file(REAL_PATH /usr/share/doc/${owner}/copyright copyright)
    file(INSTALL ${copyright} DESTINATION ${folder} RENAME ${owner}.txt)
  else()
    message(STATUS "No licence was found for ${file}. Add it before passing these files on.")
  endif()
endforeach()
