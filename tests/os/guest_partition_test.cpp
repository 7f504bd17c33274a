#include "os/guest_partition.h"

#include <gtest/gtest.h>

namespace cachex {
namespace {

using namespace std::string_literals;

TEST(GuestPartition, IsFoundAmongATablesOtherBytes) {
  const GuestPartition told{{0, 5, 15}, 16};
  const std::string option = smbios_option(told);
  const std::string value = option.substr(option.find("value=") + 6);
  EXPECT_EQ(value.find(','), std::string::npos);
  EXPECT_EQ(find_guest_partition("\x0b\x05\0\x01other\0"s + value + "\0\0 7\x7f"s), told);
}

TEST(GuestPartition, AMalformedOneIsNone) {
  for (const char* text : {"", "of 16", "1 2", "2 1 of 16", "16 of 16", "-1 of 16", "1 of 9999"}) {
    EXPECT_EQ(find_guest_partition("io.cachex.partition:"s + text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace cachex
