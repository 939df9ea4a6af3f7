# The run-time for boards: libunflip_minimal.a, which opens only packs. It is a choice among the usual sources.
# Where a part is left out, a file of src/minimal/ refuses the calls that would have needed it.
option(UNFLIP_TEXT "Take and give texts. This needs static libraries of utf8proc and PCRE2" OFF)
option(UNFLIP_THREADS "Use POSIX threads" ON)
string(COMPARE EQUAL "${CMAKE_SYSTEM_NAME}" Linux on_linux)
option(UNFLIP_LINUX "Use Linux's extras: huge pages, moving stuck weights, avoiding a broken core, isolation" ${on_linux})
option(UNFLIP_WITHOUT_AVX512 "Leave out the kernels for AVX-512, which are as large as all the others" ON)

set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
add_compile_options(-ffunction-sections -fdata-sections -fno-unwind-tables -fno-asynchronous-unwind-tables)
add_compile_definitions(UF_WITHOUT_JSON)

function(leave_out pattern)
  list(FILTER sources EXCLUDE REGEX "/src/(${pattern})\\.c$")
  set(sources ${sources} PARENT_SCOPE)
endfunction()
function(take)
  list(TRANSFORM ARGN REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/\\0.c")
  set(sources ${sources} ${ARGN} PARENT_SCOPE)
endfunction()

folder_sources(sources base kernels graph ops check exec fault guard decode pack runtime minimal)
leave_out("minimal/without_.*|(fault|guard)/.*_file|pack/(write.*|variants)|runtime/backends")
take(formats/array formats/image_size formats/resize minimal/without_checkpoints minimal/without_gpu)
take(models/detections models/fingerprint models/imported models/model models/outputs models/ports models/predictions
     models/vision)
file(GLOB input_sources CONFIGURE_DEPENDS src/models/input*.c)
list(APPEND sources ${input_sources})

if(UNFLIP_TEXT)
  folder_sources(tokenizers text)
  list(APPEND sources ${tokenizers})
  leave_out("text/files/.*")
  foreach(name utf8proc pcre2-8)
    find_library(UNFLIP_${name}_ARCHIVE lib${name}.a REQUIRED)
    list(APPEND outside_archives ${UNFLIP_${name}_ARCHIVE})
  endforeach()
  set(outside_headers utf8proc.h pcre2.h)
else()
  leave_out(pack/tokenizer)
  take(minimal/without_text)
endif()

if(UNFLIP_THREADS)
  set(needs -pthread)
else()
  leave_out(base/os/pthreads)
  take(minimal/without_threads)
  add_compile_definitions(UF_WITHOUT_THREADS)
endif()

if(UNFLIP_WITHOUT_AVX512)
  add_compile_definitions(UF_WITHOUT_AVX512)
endif()

if(NOT UNFLIP_LINUX)
  leave_out("base/os/linux_.*")
  take(minimal/without_linux)
endif()
list(APPEND needs -lm)

# Another C library must not see the machine's own headers, so the few that are needed get a folder to themselves.
# xxHash and Random123 are nothing but headers.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/outside)
foreach(header xxhash.h Random123 ${outside_headers})
  find_path(UNFLIP_${header}_FOLDER ${header} REQUIRED CMAKE_FIND_ROOT_PATH_BOTH)
  file(CREATE_LINK ${UNFLIP_${header}_FOLDER}/${header} ${PROJECT_BINARY_DIR}/outside/${header} SYMBOLIC)
endforeach()

add_library(unflip_runtime STATIC ${sources})
target_include_directories(unflip_runtime PRIVATE src/minimal)
target_include_directories(unflip_runtime SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/outside)
include(cmake/kernels.cmake)

function(compile_with flag pattern)
  list(FILTER sources INCLUDE REGEX "/src/(${pattern})\\.c$")
  set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS ${flag})
endfunction()
compile_with(-Wno-unused-parameter "minimal/without_.*")

# What takes little of a run's time is made small, and so are the plain kernels where there are faster ones.
# Every 64-bit Arm has NEON, and needs none.
compile_with(-Os "(base|check|decode|exec|fault|graph|guard|models|pack|runtime)/.*|minimal/(arena.*|allocation)")
compile_with(-O2 "guard/code|pack/sha256")
if(TARGET unflip_runtime_neon)
  set_property(SOURCE src/kernels/choose.c APPEND PROPERTY COMPILE_DEFINITIONS UF_WITHOUT_PLAIN)
endif()
if(TARGET unflip_runtime_avx2 OR TARGET unflip_runtime_neon)
  target_compile_options(unflip_runtime_plain PRIVATE -Os)
endif()

# One object holds all that the public calls reach, and every other name in it is local. Its allocations go through
# src/minimal/allocation.c.
set(wrapped malloc calloc realloc reallocarray posix_memalign free uf_pages_new uf_pages_free uf_pages_clear
            uf_pages_can_retire)
list(TRANSFORM wrapped PREPEND --wrap=)
execute_process(COMMAND ${CMAKE_C_COMPILER} -print-prog-name=ld OUTPUT_VARIABLE gnu_linker OUTPUT_STRIP_TRAILING_WHITESPACE)
add_custom_command(OUTPUT unflip_minimal.o DEPENDS unflip_runtime ${outside_archives} VERBATIM
                   COMMAND ${gnu_linker} -r --gc-sections --gc-keep-exported ${wrapped} -o unflip_minimal.o
                           --whole-archive $<TARGET_FILE:unflip_runtime> --no-whole-archive ${outside_archives}
                   COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=unflip_* unflip_minimal.o)
add_library(unflip_minimal STATIC ${PROJECT_BINARY_DIR}/unflip_minimal.o)
set_target_properties(unflip_minimal PROPERTIES LINKER_LANGUAGE C ARCHIVE_OUTPUT_DIRECTORY lib)
target_link_libraries(unflip_minimal INTERFACE ${needs})

function(add_board_program name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE unflip_minimal)
  target_link_options(${name} PRIVATE -static -s LINKER:--gc-sections)
endfunction()
add_board_program(classify examples/board/classify.c)
add_board_program(timing examples/board/timing.c)
if(UNFLIP_TESTS)
  add_board_program(drive_board tests/drivers/board.c)
  target_compile_definitions(drive_board PRIVATE UF_HAS_ARENA)
  target_link_options(drive_board PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=posix_memalign,--wrap=mmap)
endif()

set(file unflip_minimal)
set(description "Runs a packed model protected from bit flips, on a board")
file(RELATIVE_PATH includes ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN needs " " needs)
configure_file(cmake/unflip.pc.in unflip_minimal.pc @ONLY)
install(TARGETS unflip_minimal)
install(FILES include/unflip.h include/unflip_board.h include/unflip_pack.h TYPE INCLUDE)
install(FILES ${PROJECT_BINARY_DIR}/unflip_minimal.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
