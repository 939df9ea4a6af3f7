# What a wheel holds beside python/unflip: the shared library, and the command.
if(NOT SKBUILD)
  return()
endif()

# A wheel cannot hold links, so the library has one name.
set_property(TARGET unflip_shared PROPERTY SOVERSION)
set_target_properties(unflip unflip_shared PROPERTIES INSTALL_RPATH $ORIGIN)
install(TARGETS unflip unflip_shared DESTINATION unflip COMPONENT python)
install(PROGRAMS python/launcher.py DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME unflip COMPONENT python)

# Only under -C cmake.define.UNFLIP_CUDA=ON.
function(add_cuda_to_wheel)
  if(TARGET cuda_module)
    add_dependencies(unflip_shared cuda_module)
    install(FILES ${library_folder}/libunflip_cuda.so DESTINATION unflip COMPONENT python)
  endif()
endfunction()
cmake_language(DEFER CALL add_cuda_to_wheel)
