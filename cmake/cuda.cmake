# The optional module behind --device cuda. It holds CUDA's runtime, and so needs only the driver.
find_program(NVCC nvcc)
if(NOT UNFLIP_CUDA OR NOT NVCC OR UNFLIP_SANITIZE)
  return()
endif()

set(UNFLIP_CUDA_ARCHITECTURES "80;90" CACHE STRING "Compute capabilities; later GPUs compile the last at run time")
list(TRANSFORM UNFLIP_CUDA_ARCHITECTURES REPLACE ".+" "-gencode=arch=compute_\\0,code=sm_\\0" OUTPUT_VARIABLE targets)
list(GET UNFLIP_CUDA_ARCHITECTURES -1 last)

# As on the CPU: no contraction, no flush to zero, and exact division and roots.
function(add_cuda_module file source)
  add_custom_command(OUTPUT ${library_folder}/${file} DEPENDS ${source} DEPFILE ${file}.d VERBATIM COMMAND_EXPAND_LISTS
                     COMMAND ${NVCC} -O2 --fmad=false --ftz=false --prec-div=true --prec-sqrt=true ${targets}
                             -gencode=arch=compute_${last},code=compute_${last}
                             "$<$<BOOL:${UNFLIP_WERROR}>:-Werror;all-warnings>" ${ARGN}
                             -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src -MD -MF ${file}.d
                             --shared -Xcompiler=-fPIC,-fvisibility=hidden ${source} -o ${library_folder}/${file})
endfunction()

add_cuda_module(libunflip_cuda.so ${PROJECT_SOURCE_DIR}/src/cuda/module.cu)
add_custom_target(cuda_module ALL DEPENDS ${library_folder}/libunflip_cuda.so)
install(FILES ${library_folder}/libunflip_cuda.so DESTINATION ${CMAKE_INSTALL_LIBDIR})
