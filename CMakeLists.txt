cmake_minimum_required(VERSION 3.22)
project(unflip VERSION 0.1.0 LANGUAGES C)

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

# Contraction would let the compiler choose which products are fused, and so change bits.
add_compile_options(-ffp-contract=off -fno-math-errno -Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes
                    -Wmissing-prototypes -Wformat=2 -Wno-format-nonliteral)
add_compile_definitions(_GNU_SOURCE)
include_directories(include src)
if(UNFLIP_WERROR)
  add_compile_options(-Werror)
endif()
if(UNFLIP_SANITIZE)
  add_compile_options(-fsanitize=${UNFLIP_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${UNFLIP_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(RUNTIME REQUIRED IMPORTED_TARGET jansson libutf8proc libpcre2-8 libxxhash libisal libzip
                  libjpeg libpng)
pkg_check_modules(STUDY REQUIRED IMPORTED_TARGET libcurl libcrypto sqlite3)

function(room_sources out)
  list(TRANSFORM ARGN REPLACE "(.+)" "src/\\1/*.c")
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  set(${out} ${sources} PARENT_SCOPE)
endfunction()

# Runs a protected model from a folder; needs neither SQLite nor libcurl.
room_sources(sources base formats text kernels graph fault guard models runtime)
add_library(unflip_runtime STATIC ${sources})
target_link_libraries(unflip_runtime PUBLIC PkgConfig::RUNTIME pthreadpool csv Threads::Threads m)

room_sources(sources tasks campaign report hub)
add_library(unflip_study STATIC ${sources} src/base/error.c)
target_link_libraries(unflip_study PUBLIC unflip_runtime PkgConfig::STUDY lbfgs)

if(UNFLIP_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
