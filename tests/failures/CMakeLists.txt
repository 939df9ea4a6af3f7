add_library(failing MODULE failing.c)
target_link_libraries(failing PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(failing PROPERTIES C_VISIBILITY_PRESET default)
