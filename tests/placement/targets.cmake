cachex_tests(placement_tests FILES placement/*_test.cpp
             LINK cachex_placement rapidcheck)

if(NOT TARGET cachex_preload)
  return()
endif()

# Loaded into programs by the system tests and the benchmarks.
add_library(cachex_inspector MODULE EXCLUDE_FROM_ALL placement/inspector.cpp
            ${PROJECT_SOURCE_DIR}/src/placement/program.cpp)
target_include_directories(cachex_inspector PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(cachex_inspector PRIVATE cachex_color)
set_target_properties(cachex_inspector PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set_target_properties(cachex_base cachex_os cachex_machine cachex_topology cachex_color
                      PROPERTIES POSITION_INDEPENDENT_CODE ON)

add_executable(cachex_exerciser placement/exerciser.cpp)
target_link_libraries(cachex_exerciser PRIVATE Threads::Threads)
add_executable(cachex_writers placement/writers.cpp)
target_link_libraries(cachex_writers PRIVATE Threads::Threads)
