pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

file(GLOB support CONFIGURE_DEPENDS unit/support/*.c)
add_library(test_support STATIC ${support})
target_include_directories(test_support PUBLIC unit)
target_compile_definitions(test_support PUBLIC UF_STORED="${CMAKE_CURRENT_SOURCE_DIR}/stored")
target_link_libraries(test_support PUBLIC unflip_study PkgConfig::CMOCKA)

add_custom_target(unit_tests)
file(GLOB units CONFIGURE_DEPENDS unit/test_*.c)
foreach(source ${units})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  add_dependencies(unit_tests ${name})
  add_test(NAME ${name} COMMAND ${name})
endforeach()

set_tests_properties(test_repair test_skipping PROPERTIES COST 50) # the longest start first

target_link_options(test_allocation PRIVATE
                    LINKER:--wrap=malloc,--wrap=calloc,--wrap=reallocarray,--wrap=posix_memalign,--wrap=vasprintf)

# Small programs through which the reference tests reach the library's inner parts.
file(GLOB drivers CONFIGURE_DEPENDS drivers/*.c)
foreach(source ${drivers})
  get_filename_component(name ${source} NAME_WE)
  add_executable(drive_${name} ${source})
  target_link_libraries(drive_${name} PRIVATE unflip_study)
endforeach()

# Their users compile these by hand. Here they meet the warnings and clang-tidy.
add_library(plugins OBJECT ../examples/fault_model.c ../examples/guard.c ../reproduce/no_overflow.c)

add_executable(kernel_digests cross/kernel_digests.c)
target_link_libraries(kernel_digests PRIVATE test_support)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64" AND NOT UNFLIP_SANITIZE)
  set(emulation -mavx2 -mfma -mf16c -O1 -g0 -Wno-psabi
                "-DUF_INTRINSICS=\"${CMAKE_CURRENT_SOURCE_DIR}/unit/support/avx512_emulation.h\"")
  add_kernels(test_kernels emulated HEADER avx512 FLAGS ${emulation})
  add_kernels(test_kernels emulated_dots BASE emulated HEADER avx512 PRODUCTS bf16 int8
              FLAGS ${emulation} -DUF_BF16_DOTS -DUF_INT8_DOTS)
  add_kernels(test_lanes broken HEADER avx2 FLAGS -mavx2 -mfma -mf16c -O1 -g0
              "-DUF_INTRINSICS=\"${CMAKE_CURRENT_SOURCE_DIR}/unit/support/broken_lane.h\"")
  target_compile_definitions(test_lanes PRIVATE UF_BROKEN_KERNELS)
  target_compile_definitions(test_kernels PRIVATE UF_EMULATED_AVX512)
  add_test(NAME neon COMMAND tests/cross/neon.sh ${PROJECT_BINARY_DIR} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endif()

add_subdirectory(fuzz)
if(NOT UNFLIP_SANITIZE)
  add_subdirectory(races)
  add_subdirectory(failures)
endif()

add_subdirectory(cuda)
add_dependencies(test_cuda cuda_standin)
set_tests_properties(test_cuda PROPERTIES ENVIRONMENT LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}/cuda COST 100)
if(UNFLIP_SANITIZE)
  set_tests_properties(test_cuda PROPERTIES DISABLED ON) # too slow to run twice
endif()
