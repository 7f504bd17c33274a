add_subdirectory(plan)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(cachex_bench ${sources})
target_link_libraries(cachex_bench PRIVATE cachex_agent cachex_simulator)
add_dependencies(cachex_bench cachex_plan_bench)

if(TARGET cachex_preload)
  add_subdirectory(placement)
endif()

# cachex with a timer that steps by that many ticks. These objects come before the machine's library.
set(CACHEX_COARSE_TICKS 100 CACHE STRING "The step of cachex_coarse's timer")
get_target_property(machine_sources cachex_machine SOURCES)
add_executable(cachex_coarse EXCLUDE_FROM_ALL $<TARGET_OBJECTS:cachex> ${machine_sources})
target_compile_definitions(cachex_coarse PRIVATE CACHEX_COARSE_TICKS=${CACHEX_COARSE_TICKS})
target_link_libraries(cachex_coarse PRIVATE cachex_terminal cachex_why cachex_recording)
