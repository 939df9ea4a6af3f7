cmake_minimum_required(VERSION 3.22)
project(unflip VERSION 0.1.0 LANGUAGES C)

include(GNUInstallDirs)

option(UNFLIP_MINIMAL "Build only the run-time for boards, which opens packs: see cmake/minimal.cmake" OFF)
option(UNFLIP_CUDA "Build the CUDA module, if nvcc is on the PATH" ON)
option(UNFLIP_TESTS "Build the tests" OFF)
option(UNFLIP_WERROR "Treat warnings as errors" OFF)
set(UNFLIP_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2 -g1")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Where dlopen finds the CUDA module.
set(CMAKE_BUILD_RPATH "$ORIGIN;$ORIGIN/lib")
set(CMAKE_INSTALL_RPATH "$ORIGIN;$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")

# Contraction would let the compiler choose which products are fused, and so change bits.
add_compile_options(-ffp-contract=off -fno-math-errno -Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes
                    -Wmissing-prototypes -Wformat=2 -Wno-format-nonliteral -Wno-missing-field-initializers)
add_compile_definitions(_GNU_SOURCE)
include_directories(include src)
if(UNFLIP_WERROR)
  add_compile_options(-Werror)
endif()
if(UNFLIP_SANITIZE)
  add_compile_options(-fsanitize=${UNFLIP_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${UNFLIP_SANITIZE})
endif()

function(folder_sources out)
  list(TRANSFORM ARGN REPLACE "(.+)" "src/\\1/*.c")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
  list(FILTER sources EXCLUDE REGEX "/kernels/vec/")
  set(${out} ${sources} PARENT_SCOPE)
endfunction()

if(UNFLIP_MINIMAL)
  include(cmake/minimal.cmake)
  return()
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(RUNTIME REQUIRED IMPORTED_TARGET jansson libutf8proc libpcre2-8 libxxhash libisal libzip
                  libjpeg libpng libprotobuf-c)
pkg_check_modules(STUDY REQUIRED IMPORTED_TARGET libcurl libcrypto sqlite3)

# Runs a protected model from a folder; needs neither SQLite nor libcurl.
folder_sources(sources base formats text kernels graph ops check exec fault guard decode models pack runtime)
add_library(unflip_runtime STATIC ${sources})
target_link_libraries(unflip_runtime PUBLIC PkgConfig::RUNTIME csv Threads::Threads m dl)

# The parser of ONNX files is generated from their schema.
find_program(PROTOC_C protoc-c REQUIRED)
set(schema_folder ${PROJECT_SOURCE_DIR}/src/models/onnx)
set(parser ${PROJECT_BINARY_DIR}/generated/onnx.pb-c)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated)
add_custom_command(OUTPUT ${parser}.c ${parser}.h DEPENDS ${schema_folder}/onnx.proto
                   COMMAND ${PROTOC_C} -I${schema_folder} --c_out=${PROJECT_BINARY_DIR}/generated onnx.proto)
target_sources(unflip_runtime PRIVATE ${parser}.c)
target_include_directories(unflip_runtime SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/generated)

include(cmake/kernels.cmake)

folder_sources(sources options tasks stats store campaign stress report hub)
add_library(unflip_study STATIC ${sources})
target_link_libraries(unflip_study PUBLIC unflip_runtime PkgConfig::STUDY lbfgs hpdf)

# A hash of the sources, which a campaign's file records.
add_custom_target(source_hash BYPRODUCTS generated/source_hash.h
                  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUT=generated/source_hash.h
                          -P ${PROJECT_SOURCE_DIR}/cmake/source_hash.cmake)
add_dependencies(unflip_study source_hash)
target_include_directories(unflip_study PRIVATE ${PROJECT_BINARY_DIR}/generated)

folder_sources(sources cli)
list(FILTER sources EXCLUDE REGEX "/(main|mpi)\\.c$")
add_library(unflip_cli STATIC ${sources})
target_link_libraries(unflip_cli PUBLIC unflip_study)
add_executable(unflip src/cli/main.c)
target_link_libraries(unflip PRIVATE unflip_cli)

find_package(MPI COMPONENTS C)
if(MPI_C_FOUND)
  add_executable(unflip-mpi src/cli/mpi.c)
  target_link_libraries(unflip-mpi PRIVATE unflip_cli MPI::MPI_C)
endif()

add_executable(search examples/search.c)
target_link_libraries(search PRIVATE unflip_runtime)

include(cmake/install.cmake)
include(cmake/python.cmake)
include(cmake/cuda.cmake)

if(UNFLIP_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
