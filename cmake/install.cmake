# What `make install` puts in place. Both libraries are linked from the objects that the command is made of:
# libunflip_runtime has unflip.h's calls, and libunflip has every header's. A program links one of the two.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(library_folder ${PROJECT_BINARY_DIR}/lib)

# The linker flags of the outside libraries that these inner archives need.
function(outside_libraries out)
  set(flags)
  foreach(archive ${ARGN})
    get_target_property(needs ${archive} LINK_LIBRARIES)
    foreach(need ${needs})
      if(need MATCHES "^PkgConfig::(.+)")
        list(APPEND flags ${${CMAKE_MATCH_1}_LDFLAGS})
      elseif(need STREQUAL "Threads::Threads")
        list(APPEND flags -pthread)
      elseif(NOT TARGET ${need})
        list(APPEND flags -l${need})
      endif()
    endforeach()
  endforeach()
  list(REMOVE_DUPLICATES flags)
  set(${out} ${flags} PARENT_SCOPE)
endfunction()

# Makes the targets NAME_shared and NAME_static, and a pkg-config file, from the inner archives given.
function(add_public_libraries name file description)
  set(objects ${ARGN})
  set(archives ${ARGN})
  list(TRANSFORM objects REPLACE ".+" "$<TARGET_OBJECTS:\\0>")
  list(TRANSFORM archives REPLACE ".+" "$<TARGET_FILE:\\0>")

  add_library(${name}_shared SHARED ${objects})
  target_link_libraries(${name}_shared PRIVATE ${ARGN})
  target_link_options(${name}_shared PRIVATE LINKER:--as-needed)

  # In an archive even hidden names clash with a program's own, so it holds one object in which they are local.
  add_custom_command(OUTPUT ${file}.o DEPENDS ${ARGN} VERBATIM
                     COMMAND ${CMAKE_LINKER} -r --whole-archive ${archives} -o ${file}.o
                     COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${file}.o)
  add_library(${name}_static STATIC ${PROJECT_BINARY_DIR}/${file}.o)
  outside_libraries(needs ${ARGN})
  target_link_libraries(${name}_static INTERFACE ${needs})

  # Before version 1, a minor release may change a structure.
  set_target_properties(${name}_shared PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  set_target_properties(${name}_shared ${name}_static PROPERTIES OUTPUT_NAME ${file} LINKER_LANGUAGE C
                        LIBRARY_OUTPUT_DIRECTORY ${library_folder} ARCHIVE_OUTPUT_DIRECTORY ${library_folder})
  set_target_properties(${name}_shared PROPERTIES EXPORT_NAME ${name})

  # Paths count from the file itself, so the prefix may be chosen when installing, and moved afterwards.
  file(RELATIVE_PATH includes ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  list(JOIN needs " " needs)
  configure_file(cmake/unflip.pc.in ${library_folder}/${file}.pc @ONLY)
endfunction()

add_public_libraries(runtime unflip_runtime "Runs a transformer protected from bit flips" unflip_runtime)
add_public_libraries(unflip unflip "unflip_runtime with downloads, fault campaigns and reports"
                     unflip_study unflip_runtime)

if(SKBUILD) # a wheel has its own layout: see python.cmake
  return()
endif()

install(TARGETS runtime_shared runtime_static unflip_shared unflip_static EXPORT libraries
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ TYPE INCLUDE PATTERN unflip_board.h EXCLUDE)
install(FILES ${library_folder}/unflip.pc ${library_folder}/unflip_runtime.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(EXPORT libraries NAMESPACE unflip:: FILE unflip-config.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/unflip)
write_basic_package_version_file(${library_folder}/unflip-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${library_folder}/unflip-config-version.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/unflip)

install(TARGETS unflip)
if(TARGET unflip-mpi)
  set_target_properties(unflip-mpi PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON) # a cluster's MPI may lie anywhere
  install(TARGETS unflip-mpi)
endif()
install(FILES LICENSE README.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC)

# The man page and the completions are read off --help, which the command prints from its table of options.
install(FILES tools/completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME unflip)
install(FILES tools/completion.zsh DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions RENAME _unflip)
if(NOT CMAKE_CROSSCOMPILING)
  add_custom_command(OUTPUT unflip.1 DEPENDS unflip tools/man.awk VERBATIM
                     COMMAND awk -v program=$<TARGET_FILE:unflip> -f ${PROJECT_SOURCE_DIR}/tools/man.awk > unflip.1)
  add_custom_target(manual ALL DEPENDS unflip.1)
  install(FILES ${PROJECT_BINARY_DIR}/unflip.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()
