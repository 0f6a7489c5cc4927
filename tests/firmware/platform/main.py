"""Stands in for the builder of espressif32: its flags, with this computer's compiler."""

import os

from SCons.Script import AlwaysBuild, Default, DefaultEnvironment

env, sdk = DefaultEnvironment(), os.environ["STAND_IN_SDK"]
env.Replace(CC="gcc", CXX="g++", AS="as", AR="ar", RANLIB="ranlib", PROGNAME="firmware")
env.Append(
    CCFLAGS=["-Os", "-Wall", "-Wextra", "-Werror"],
    CFLAGS=["-std=gnu99"],
    CXXFLAGS=["-std=gnu++11", "-fno-rtti"],
    CPPPATH=[sdk],
    LINKFLAGS=["-pthread"],
)
env.AddMethod(lambda env, names: env.BuildSources("$BUILD_DIR/sdk", sdk), "BuildFrameworks")
program = env.BuildProgram()
AlwaysBuild(env.Alias("upload", program, "echo uploaded $SOURCE to $UPLOAD_PORT"))
Default(program)
