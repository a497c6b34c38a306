# What `cmake --install` and CPack give.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ptxgen)

foreach(name language validator kernels runtime ops)
  get_target_property(folder ptxgen_${name} SOURCE_DIR)
  install(TARGETS ptxgen_${name} EXPORT ptxgen INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(DIRECTORY ${folder}/include/ TYPE INCLUDE)
endforeach()
install(TARGETS ptxgen_generator ptxgen_all EXPORT ptxgen)

if(PTXGEN_BUILD_TOOLS)
  install(TARGETS ptxgen_cli ptx_lint EXPORT ptxgen)
  # No loader looks here unless `ptxgen emulate` tells it to, and that looks from its own folder.
  cmake_path(SET stand_in_folder NORMALIZE ${CMAKE_INSTALL_BINDIR}/../lib/ptxgen/stand-in)
  install(TARGETS ptxgen_stand_in LIBRARY DESTINATION ${stand_in_folder})
  install(FILES stand_in/python/sitecustomize.py DESTINATION ${stand_in_folder}/python)
endif()

install(EXPORT ptxgen NAMESPACE ptxgen:: FILE ptxgen-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(ptxgen-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/ptxgen-config.cmake cmake/ptxgen-lint.cmake
  ${PROJECT_BINARY_DIR}/ptxgen-config-version.cmake DESTINATION ${package_folder})
install(FILES LICENSE cmake/THIRD_PARTY.md TYPE DOC)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  find_program(PTXGEN_SHLIBDEPS dpkg-shlibdeps)
  find_program(PTXGEN_FILE file)
  if(PTXGEN_SHLIBDEPS AND PTXGEN_FILE)
    list(APPEND CPACK_GENERATOR DEB)
  endif()
  set(CPACK_PACKAGE_FILE_NAME ptxgen-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_PACKAGE_CONTACT "The ptxgen authors")
  set(CPACK_PACKAGE_DESCRIPTION "A C++ library that writes PTX at run time and runs it on a GPU or on \
the CPU,\nwith a linter, a sanitizer and a stand-in for the CUDA driver.")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_SOURCE_GENERATOR "")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  include(CPack)
endif()
