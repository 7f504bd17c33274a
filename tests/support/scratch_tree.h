#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

namespace cachex {

// A temporary directory, for fake sysfs and procfs trees and other files.
class ScratchTree {
 public:
  explicit ScratchTree(
      const std::filesystem::path& parent = std::filesystem::temp_directory_path()) {
    std::string pattern = parent / "cachex-test-XXXXXX";
    root_ = mkdtemp(pattern.data());
  }
  ScratchTree(const ScratchTree&) = delete;
  ScratchTree& operator=(const ScratchTree&) = delete;
  ~ScratchTree() { std::filesystem::remove_all(root_); }

  [[nodiscard]] std::filesystem::path operator/(const std::string& name) const {
    return root_ / name;
  }

  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << text;
  }

 private:
  std::filesystem::path root_;
};

}  // namespace cachex
