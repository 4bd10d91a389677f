# find_package(sigring) gives sigring::core and sigring::core_static and, where that library is
# installed, sigring::std and sigring::std_static. The installation may be moved as a whole.

get_filename_component(_sigring_lib "${CMAKE_CURRENT_LIST_DIR}/../.." REALPATH)
get_filename_component(_sigring_include "${_sigring_lib}/@INCLUDEDIR@" ABSOLUTE)

if(NOT TARGET sigring::core)
  add_library(sigring::core SHARED IMPORTED)
  add_library(sigring::core_static STATIC IMPORTED)
  set_target_properties(sigring::core PROPERTIES
    IMPORTED_LOCATION "${_sigring_lib}/libsigring.so.@VERSION@"
    IMPORTED_SONAME "libsigring.so.@MAJOR@")
  set_target_properties(sigring::core_static PROPERTIES
    IMPORTED_LOCATION "${_sigring_lib}/libsigring.a")
  # -z now binds the program's calls as it loads, so that no handler enters the dynamic linker.
  set_target_properties(sigring::core sigring::core_static PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${_sigring_include}"
    INTERFACE_LINK_OPTIONS "LINKER:-z,now")
endif()
set(sigring_core_FOUND TRUE)

include("${CMAKE_CURRENT_LIST_DIR}/sigring-std.cmake" OPTIONAL)

foreach(_sigring_part IN LISTS sigring_FIND_COMPONENTS)
  if(sigring_FIND_REQUIRED_${_sigring_part} AND NOT sigring_${_sigring_part}_FOUND)
    set(sigring_FOUND FALSE)
    set(sigring_NOT_FOUND_MESSAGE "it has no component ${_sigring_part}. There are core, and std, \
which `make -C std-adapters/capi install` installs.")
  endif()
endforeach()
unset(_sigring_lib)
unset(_sigring_include)
