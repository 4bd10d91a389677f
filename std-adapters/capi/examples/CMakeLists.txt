cmake_minimum_required(VERSION 3.16)
project(sigring_examples CXX)

set(CMAKE_CXX_STANDARD 17)
find_package(sigring 0.2 REQUIRED COMPONENTS std)

add_executable(gpu_counters gpu_counters.cpp)
target_link_libraries(gpu_counters PRIVATE sigring::std)
