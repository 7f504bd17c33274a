#include "placement/program.h"

#include <elf.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <sstream>

namespace cachex {
namespace {

namespace fs = std::filesystem;

constexpr int kMostInterpreters = 4;  // as in the kernel

template <typename T>
T read_at(std::ifstream& file, std::uint64_t offset) {
  T value{};
  file.clear();
  file.seekg(static_cast<std::streamoff>(offset)).read(reinterpret_cast<char*>(&value), sizeof(T));
  return value;
}

// A piece of a file, to be read as a C string.
using Text = std::array<char, 256>;
std::string text_at(std::ifstream& file, std::uint64_t offset) {
  Text text = read_at<Text>(file, offset);
  text.back() = '\0';
  return text.data();
}

bool gains_privilege(const fs::path& program) {
  struct stat status{};
  constexpr mode_t kSetGroup = S_ISGID | S_IXGRP;
  return (stat(program.c_str(), &status) == 0 &&
          ((status.st_mode & S_ISUID) != 0 || (status.st_mode & kSetGroup) == kSetGroup)) ||
         (geteuid() != 0 && getxattr(program.c_str(), "security.capability", nullptr, 0) > 0);
}

tl::unexpected<Error> unfit(const fs::path& program, std::string_view fault, const char* remedy) {
  return fail(Reason::kUnsupported, fmt::format("{} {}", program.string(), fault), remedy);
}

Result<> check_elf(std::ifstream& file, const fs::path& program) {
  const auto header = read_at<Elf64_Ehdr>(file, 0);
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != EM_X86_64) {
    return unfit(program, "is no x86-64 program, so cachex cannot load its library into it",
                 "Use a 64-bit build");
  }
  for (std::size_t i = 0; i < header.e_phnum; ++i) {
    const auto segment = read_at<Elf64_Phdr>(file, header.e_phoff + i * sizeof(Elf64_Phdr));
    if (segment.p_type == PT_INTERP) {
      return fs::path(text_at(file, segment.p_offset)).filename().string().starts_with("ld-musl")
                 ? unfit(program, "uses musl, and cachex's library needs glibc",
                         "Use a build for glibc")
                 : Result<>{};
    }
  }
  return program.filename().string().starts_with("ld-linux")
             ? Result<>{}
             : unfit(program, "is statically linked, so cachex cannot load its library into it",
                     "Use a dynamically linked build");
}

Result<> check_file(const fs::path& program, int interpreters) {
  std::ifstream file(program, std::ios::binary);
  const std::string start = text_at(file, 0);
  if (start.starts_with("#!") && interpreters < kMostInterpreters) {
    std::string interpreter;
    std::istringstream(start.substr(2, start.find('\n') - 2)) >> interpreter;
    return check_file(interpreter, interpreters + 1);
  }
  if (gains_privilege(program)) {
    return unfit(program,
                 "is setuid, setgid or has file capabilities, and the loader preloads nothing into "
                 "such a program",
                 "Run a copy without them, as the user that it needs");
  }
  return start.starts_with(ELFMAG) ? check_elf(file, program) : Result<>{};
}

}  // namespace

fs::path find_program(const std::string& name) {
  std::error_code ignored;
  if (name.find('/') != std::string::npos) {
    return fs::exists(name, ignored) ? name : "";
  }
  const char* path = secure_getenv("PATH");
  std::istringstream directories(std::string(path != nullptr ? path : "/bin:/usr/bin") + ':');
  fs::path forbidden;
  for (std::string directory; std::getline(directories, directory, ':');) {
    fs::path file = fs::path(directory.empty() ? "." : directory) / name;
    if (fs::is_regular_file(file, ignored)) {
      if (access(file.c_str(), X_OK) == 0) {
        return file;
      }
      forbidden = file;
    }
  }
  return forbidden;
}

bool is_qemu(std::string_view file_name) {
  return file_name.starts_with("qemu-system-") || file_name == "qemu-kvm" || file_name == "kvm";
}

Result<> check_preloadable(const fs::path& program) {
  std::error_code ignored;
  return fs::is_regular_file(program, ignored) ? check_file(program, 0) : Result<>{};
}

}  // namespace cachex
