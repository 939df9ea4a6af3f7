# Every build of the tests compiles the targets, so that they keep up with the code. `make fuzz` links them.
file(GLOB support CONFIGURE_DEPENDS support/*.c)
add_library(fuzz_support OBJECT ${support})
target_include_directories(fuzz_support PUBLIC .)
target_link_libraries(fuzz_support PUBLIC unflip_study)

add_custom_target(fuzzers)
file(GLOB targets CONFIGURE_DEPENDS *.c)
foreach(source ${targets})
  get_filename_component(name ${source} NAME_WE)
  if(UNFLIP_SANITIZE MATCHES "fuzzer")
    add_executable(fuzz_${name} ${source})
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${name} OBJECT ${source})
  endif()
  target_link_libraries(fuzz_${name} PRIVATE fuzz_support)
  add_dependencies(fuzzers fuzz_${name})
endforeach()

# Tracing every comparison of a kernel or of the mutator would take most of the time, and guide nothing.
# AddressSanitizer still watches them.
if(UNFLIP_SANITIZE MATCHES "fuzzer")
  target_compile_definitions(unflip_runtime PRIVATE UF_FUZZING)
  foreach(target fuzz_support unflip_runtime_plain unflip_runtime_avx2 unflip_runtime_avx512
                 unflip_runtime_avx512bf16 unflip_runtime_neon)
    if(TARGET ${target})
      target_compile_options(${target} PRIVATE -fno-sanitize=fuzzer-no-link,undefined)
    endif()
  endforeach()
endif()

# The unit test tries a fixed set of forged packs in the same way.
target_sources(test_pack PRIVATE support/resealed.c)
target_include_directories(test_pack PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
