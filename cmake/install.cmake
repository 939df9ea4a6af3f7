# What `make install` puts in place. Both libraries are linked from the objects that the command is made of:
# libunflip_runtime has unflip.h's calls, and libunflip has every header's. A program links one of the two.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(library_folder ${PROJECT_BINARY_DIR}/lib)

# Makes the targets NAME_shared and NAME_static from the inner archives given.
function(add_public_libraries name file)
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

  # Before version 1, a minor release may change a structure.
  set_target_properties(${name}_shared PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  set_target_properties(${name}_shared ${name}_static PROPERTIES OUTPUT_NAME ${file} LINKER_LANGUAGE C
                        LIBRARY_OUTPUT_DIRECTORY ${library_folder} ARCHIVE_OUTPUT_DIRECTORY ${library_folder})
endfunction()

add_public_libraries(runtime unflip_runtime unflip_runtime)
add_public_libraries(unflip unflip unflip_study unflip_runtime)

if(SKBUILD) # a wheel has its own layout: see python.cmake
  return()
endif()
