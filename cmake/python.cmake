# What a wheel holds beside python/unflip: the shared library, and the command.
if(NOT SKBUILD)
  return()
endif()

# A wheel cannot hold links, so the library has one name.
set_property(TARGET unflip_shared PROPERTY SOVERSION)
install(TARGETS unflip_shared LIBRARY DESTINATION unflip COMPONENT python)
install(TARGETS unflip RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
