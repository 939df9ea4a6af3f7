# Writes OUT with a hash of the sources under ROOT. An unchanged hash leaves the file untouched.
file(GLOB_RECURSE sources ${ROOT}/src/*.[ch] ${ROOT}/include/*.h)
set(all "")
foreach(source ${sources})
  file(SHA256 ${source} hash)
  string(SHA256 all "${all}${hash}")
endforeach()
string(SUBSTRING ${all} 0 16 all)
file(CONFIGURE OUTPUT ${OUT} CONTENT "#define UF_SOURCE_HASH \"${all}\"\n")
