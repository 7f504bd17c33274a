# Each folder is a library that links only what comes before it.
function(cachex_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  # The library that `cachex run` preloads is built apart.
  list(FILTER sources EXCLUDE REGEX "/preload/|/freestanding.cpp")
  add_library(cachex_${name} STATIC ${sources})
  target_include_directories(cachex_${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(cachex_${name} PUBLIC ${ARGN})
endfunction()

cachex_layer(base fmt::fmt tl::expected Threads::Threads)
cachex_layer(os cachex_base ${CMAKE_DL_LIBS})
cachex_layer(machine cachex_os)
cachex_layer(topology cachex_machine)
cachex_layer(color cachex_topology)
cachex_layer(reading cachex_base)
cachex_layer(config cachex_reading PkgConfig::yaml)
cachex_layer(contention cachex_config)
cachex_layer(sensors cachex_color cachex_contention spdlog::spdlog)
cachex_layer(report cachex_contention nlohmann_json::nlohmann_json PkgConfig::prometheus)
cachex_layer(web cachex_os cachex_config nlohmann_json::nlohmann_json PkgConfig::crypt
             PkgConfig::gnutls PkgConfig::microhttpd ZLIB::ZLIB)
cachex_layer(bpf_output cachex_os cachex_report cachex_bpf spdlog::spdlog)
cachex_layer(policy cachex_bpf_output cachex_machine)
cachex_layer(placement cachex_color nlohmann_json::nlohmann_json)
cachex_layer(plan cachex_config nlohmann_json::nlohmann_json)
cachex_layer(profile cachex_placement cachex_plan)
cachex_layer(agent cachex_policy cachex_sensors cachex_web)
cachex_layer(terminal cachex_agent PkgConfig::ncurses)
cachex_layer(why cachex_agent cachex_profile)
cachex_layer(recording cachex_report cachex_os)
target_compile_definitions(cachex_report PUBLIC CACHEX_VERSION="${PROJECT_VERSION}")

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(cachex ${cli_sources})
target_link_libraries(cachex PRIVATE cachex_terminal cachex_why cachex_recording CLI11::CLI11)
# Parsing flags needs no speed, and optimizing CLI11 is a third of the build.
target_compile_options(cachex PRIVATE -O0)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  include(placement/preload/target.cmake)
endif()

if(CACHEX_SANITIZE STREQUAL "thread")
  # Its fence orders stores for other processes, which the sanitizer does not see anyway.
  target_compile_options(cachex_bpf_output PRIVATE -Wno-tsan)
endif()
if(CACHEX_SANITIZE)
  # Optimizing these under the sanitizers takes longer than all of their tests.
  foreach(name config report web bpf_output policy placement profile agent terminal why
               recording)
    target_compile_options(cachex_${name} PRIVATE -O0)
  endforeach()
endif()
