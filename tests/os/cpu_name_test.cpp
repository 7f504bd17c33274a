#include "os/cpu_name.h"

#include <gtest/gtest.h>

namespace cachex {
namespace {

TEST(CpuName, IsTheModelNameOrAnArmCoresName) {
  EXPECT_EQ(cpu_name("model\t\t: 49\nmodel name\t: AMD EPYC\n"), "AMD EPYC");
  EXPECT_EQ(cpu_name("processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd0c\n"),
            "Neoverse N1");
  EXPECT_EQ(cpu_name("CPU implementer\t: 0x48\nCPU part\t: 0xd01\n"), "Arm 0x48 0xd01");
  EXPECT_EQ(cpu_name(""), "");
}

}  // namespace
}  // namespace cachex
