pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

file(GLOB support CONFIGURE_DEPENDS unit/support/*.c)
add_library(test_support STATIC ${support})
target_include_directories(test_support PUBLIC unit)
target_link_libraries(test_support PUBLIC unflip_study PkgConfig::CMOCKA)

file(GLOB units CONFIGURE_DEPENDS unit/test_*.c)
foreach(source ${units})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

# Small programs through which the reference tests reach the library's inner rooms.
file(GLOB drivers CONFIGURE_DEPENDS drivers/*.c)
foreach(source ${drivers})
  get_filename_component(name ${source} NAME_WE)
  add_executable(drive_${name} ${source})
  target_link_libraries(drive_${name} PRIVATE unflip_study)
endforeach()
