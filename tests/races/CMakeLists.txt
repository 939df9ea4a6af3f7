# test_sharing under ThreadSanitizer. Only the folders that threads run in are built again, with one set of
# kernels; the linker takes the rest from the usual libraries.
set(src ${PROJECT_SOURCE_DIR}/src)
file(GLOB sources CONFIGURE_DEPENDS ${src}/base/*.c ${src}/ops/*.c ${src}/check/*.c ${src}/exec/*.c ${src}/decode/*.c ${src}/fault/*.c ${src}/guard/*.c
     ${src}/runtime/*.c ${src}/kernels/vec/*.c)
add_executable(test_races ../unit/test_sharing.c ${sources} ${src}/models/input.c ${src}/models/load.c
               ${src}/text/tokenizer.c)
set(isa plain)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  set(isa avx2)
  target_compile_options(test_races PRIVATE -mavx2 -mfma -mf16c)
endif()
target_compile_definitions(test_races PRIVATE UF_ISA=${isa} UF_ISA_${isa})
target_compile_options(test_races PRIVATE -fsanitize=thread -Og)
target_link_options(test_races PRIVATE -fsanitize=thread)
target_link_libraries(test_races PRIVATE test_support)
# ThreadSanitizer's older run times do not start under the address randomization of newer kernels.
add_test(NAME test_races COMMAND sh -c "exec $(setarch -R echo setarch -R) \"$0\"" $<TARGET_FILE:test_races>)
set_tests_properties(test_races PROPERTIES ENVIRONMENT "UNFLIP_ISA=${isa};TSAN_OPTIONS=halt_on_error=1")
