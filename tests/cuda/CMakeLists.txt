# The kernels' own source, built for the host. A program finds it through LD_LIBRARY_PATH, in place of the module.
enable_language(CXX)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "" LINK_OPTIONS "") # sanitizers cannot follow its coroutines
set_source_files_properties(cases.cu PROPERTIES LANGUAGE CXX)
add_library(cuda_standin MODULE cases.cu standin/standin.cpp)
set_target_properties(cuda_standin PROPERTIES OUTPUT_NAME unflip_cuda CXX_VISIBILITY_PRESET hidden)
target_include_directories(cuda_standin PRIVATE standin)
target_compile_options(cuda_standin PRIVATE -std=c++17 -O2 -march=native -ffp-contract=off -fno-math-errno -fno-strict-aliasing
                       -fcf-protection=none -Wall -Wextra -Wno-unknown-pragmas $<$<BOOL:${UNFLIP_WERROR}>:-Werror>)
add_custom_command(TARGET cuda_standin POST_BUILD
                   COMMAND ${CMAKE_COMMAND} -E create_symlink libunflip_cuda.so libunflip_cuda_cases.so)

if(TARGET cuda_module) # for `make gpu-check`
  add_cuda_module(libunflip_cuda_cases.so ${CMAKE_CURRENT_SOURCE_DIR}/cases.cu --extended-lambda)
  add_custom_target(cuda_cases DEPENDS ${library_folder}/libunflip_cuda_cases.so)
endif()
