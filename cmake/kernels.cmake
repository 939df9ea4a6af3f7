# The kernels are one source, compiled for each instruction set that the target may have.
set(kernel_folder ${PROJECT_SOURCE_DIR}/src/kernels/vec)
file(GLOB kernel_sources CONFIGURE_DEPENDS ${kernel_folder}/*.c)

# A set with a BASE only adds dot products to it, and compiles only the PRODUCTS that use them. HEADER names
# the vectors' header where that is not the set's own or its base's.
function(add_kernels target isa)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "BASE;HEADER" "PRODUCTS;FLAGS")
  set(sources ${kernel_sources})
  set(header ${isa})
  if(arg_BASE)
    list(TRANSFORM arg_PRODUCTS REPLACE "(.+)" "${kernel_folder}/product_\\1.c" OUTPUT_VARIABLE sources)
    list(APPEND sources ${kernel_folder}/table.c)
    list(APPEND arg_FLAGS -DUF_BASE_ISA=${arg_BASE})
    set(header ${arg_BASE})
  endif()
  if(arg_HEADER)
    set(header ${arg_HEADER})
  endif()
  add_library(${target}_${isa} OBJECT ${sources})
  target_compile_definitions(${target}_${isa} PRIVATE UF_ISA=${isa} UF_ISA_${header})
  # Left to reorder a tile's steps, GCC spills its sums from the registers.
  target_compile_options(${target}_${isa} PRIVATE ${arg_FLAGS} $<$<C_COMPILER_ID:GNU>:-fno-tree-reassoc -fno-tree-ter -fno-schedule-insns>)
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:${target}_${isa}>)
endfunction()

set(avx2_flags -mavx2 -mfma -mf16c -mtune=znver2)
set(avx512_flags -mavx512f -mavx512bw -mfma -mtune=skylake-avx512)
if(UNFLIP_SANITIZE)
  set(plain_flags -Og) # at -O2, GCC spends minutes on the sanitizers' checks of every lane
  # Sanitized tests would spend half their time in this file's loops. Unrolled, it builds quickly only without
  # these checks, which the same source still gets as a plain kernel.
  set(unrolled -DUF_ALWAYS_UNROLL -fno-sanitize=pointer-overflow,object-size,null,alignment
               -fno-sanitize-address-use-after-scope)
  set(is_vector $<NOT:$<STREQUAL:$<TARGET_PROPERTY:NAME>,unflip_runtime_plain>>)
  set_property(SOURCE ${kernel_folder}/product_f32.c
               PROPERTY COMPILE_OPTIONS "$<$<AND:$<C_COMPILER_ID:GNU>,${is_vector}>:${unrolled}>")
endif()

add_kernels(unflip_runtime plain FLAGS ${plain_flags})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  add_kernels(unflip_runtime avx2 FLAGS ${avx2_flags})
  add_kernels(unflip_runtime avxvnni BASE avx2 PRODUCTS int8 FLAGS ${avx2_flags} -mavxvnni -DUF_INT8_DOTS)
  if(NOT UNFLIP_WITHOUT_AVX512)
    add_kernels(unflip_runtime avx512 FLAGS ${avx512_flags})
    add_kernels(unflip_runtime avx512vnni BASE avx512 PRODUCTS int8 FLAGS ${avx512_flags} -mavx512vnni -DUF_INT8_DOTS)
    add_kernels(unflip_runtime avx512bf16 BASE avx512 PRODUCTS bf16
                FLAGS ${avx512_flags} -mavx512vnni -mavx512bf16 -DUF_BF16_DOTS -DUF_INT8_DOTS -DUF_INT8_ISA=avx512vnni)
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64")
  add_kernels(unflip_runtime neon)
  add_kernels(unflip_runtime neondot BASE neon PRODUCTS int8 FLAGS -march=armv8.2-a+dotprod -DUF_INT8_DOTS)
endif()
