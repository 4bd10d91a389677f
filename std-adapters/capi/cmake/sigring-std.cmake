# Included by sigring-config.cmake.

if(NOT TARGET sigring::std)
  add_library(sigring::std SHARED IMPORTED)
  add_library(sigring::std_static STATIC IMPORTED)
  set_target_properties(sigring::std PROPERTIES
    IMPORTED_LOCATION "${_sigring_lib}/libsigring_std.so.@VERSION@"
    IMPORTED_SONAME "libsigring_std.so.@MAJOR@"
    INTERFACE_LINK_LIBRARIES "sigring::core")
  set_target_properties(sigring::std_static PROPERTIES
    IMPORTED_LOCATION "${_sigring_lib}/libsigring_std.a"
    INTERFACE_LINK_LIBRARIES "sigring::core_static;pthread;dl;m;rt")
endif()
set(sigring_std_FOUND TRUE)
