# The host's side of the GPU is plain C, and is always built.
file(GLOB cuda_host_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/cuda/*.c)
target_sources(unflip_runtime PRIVATE ${cuda_host_sources})

# The optional module behind --device cuda. It holds CUDA's runtime, and so needs only the driver.
find_program(NVCC nvcc)
if(NOT UNFLIP_CUDA OR NOT NVCC OR UNFLIP_SANITIZE)
  return()
endif()

set(UNFLIP_CUDA_ARCHITECTURES "80;90" CACHE STRING
    "Compute capabilities that get an image; every other GPU compiles PTX for the lowest at run time")
set(architectures ${UNFLIP_CUDA_ARCHITECTURES})
list(SORT architectures COMPARE NATURAL)
list(GET architectures 0 lowest)
list(TRANSFORM architectures REPLACE ".+" "-gencode=arch=compute_\\0,code=sm_\\0" OUTPUT_VARIABLE images)

# As on the CPU: no contraction, no flush to zero, and exact division and roots. PTX runs on its own capability
# and every later one, so the lowest also serves Jetson Orin (8.7), which cannot load the image for 8.0.
set(nvcc_flags -std=c++17 -O2 --fmad=false --ftz=false --prec-div=true --prec-sqrt=true ${images}
               -gencode=arch=compute_${lowest},code=compute_${lowest} --shared -Xcompiler=-fPIC,-fvisibility=hidden)

# An nvcc may be too old for these flags, or refuse the host's compiler. That must not stop a build for the CPU.
if(NOT UNFLIP_WORKING_NVCC STREQUAL "${NVCC};${nvcc_flags}")
  set(probe ${PROJECT_BINARY_DIR}/CMakeFiles/nvcc_probe)
  file(WRITE ${probe}.cu "#include <atomic>\n__global__ void probe(const __grid_constant__ int) {}\n")
  execute_process(COMMAND ${NVCC} ${nvcc_flags} ${probe}.cu -o ${probe}.so RESULT_VARIABLE failed
                  OUTPUT_VARIABLE complaint ERROR_VARIABLE complaint)
  if(failed)
    message(WARNING "Building without the CUDA module, so `--device cuda` will not work. The module needs "
                    "CUDA 11.8 or later and a C++ compiler that nvcc supports. ${NVCC} said:\n${complaint}")
    return()
  endif()
  set(UNFLIP_WORKING_NVCC "${NVCC};${nvcc_flags}" CACHE INTERNAL "")
endif()

function(add_cuda_module file source)
  add_custom_command(OUTPUT ${library_folder}/${file} DEPENDS ${source} DEPFILE ${file}.d VERBATIM COMMAND_EXPAND_LISTS
                     COMMAND ${NVCC} ${nvcc_flags} "$<$<BOOL:${UNFLIP_WERROR}>:-Werror;all-warnings>" ${ARGN}
                             -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src -MD -MF ${file}.d
                             ${source} -o ${library_folder}/${file})
endfunction()

add_cuda_module(libunflip_cuda.so ${PROJECT_SOURCE_DIR}/src/cuda/module.cu)
add_custom_target(cuda_module ALL DEPENDS ${library_folder}/libunflip_cuda.so)
install(FILES ${library_folder}/libunflip_cuda.so DESTINATION ${CMAKE_INSTALL_LIBDIR})
