add_subdirectory(plan)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(cachex_bench ${sources})
target_link_libraries(cachex_bench PRIVATE cachex_agent cachex_simulator)
add_dependencies(cachex_bench cachex_plan_bench)

if(TARGET cachex_preload)
  add_subdirectory(coarse)
  add_subdirectory(placement)
endif()
