# The kernels are one source, compiled for each instruction set that the target may have.
file(GLOB kernel_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/kernels/vec/*.c)
function(add_kernels target isa)
  add_library(${target}_${isa} OBJECT ${kernel_sources})
  target_compile_definitions(${target}_${isa} PRIVATE UF_ISA=${isa} UF_ISA_${isa})
  # Left to reorder a tile's integer sums, GCC spills them from the registers.
  target_compile_options(${target}_${isa} PRIVATE ${ARGN} $<$<C_COMPILER_ID:GNU>:-fno-tree-reassoc -fno-tree-ter>)
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:${target}_${isa}>)
endfunction()
add_kernels(unflip_runtime plain)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  add_kernels(unflip_runtime avx2 -mavx2 -mfma -mtune=znver2)
  add_kernels(unflip_runtime avx512 -mavx512f -mavx512bw -mfma -mtune=skylake-avx512)
  add_kernels(unflip_runtime avx512bf16 -mavx512f -mavx512bw -mavx512vnni -mavx512bf16 -mfma -mtune=skylake-avx512
              -DUF_ISA_avx512 -DUF_NATIVE_DOTS)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64")
  add_kernels(unflip_runtime neon)
endif()
