-- The commits of the releases that a built-in action must tell from the latest, as RELEASE=START_OF_COMMIT. A step that
-- is pinned to one behaves as that release, with no network and no comment.
return {
  ["actions/upload-artifact"] = [[
    2.0.1=97b7dace6c 2.1.0=ebad382c09 2.1.1=5f948bc1f0 2.1.2=c8879bf5ae 2.1.3=268d754764 2.1.4=58740802ef
    2.2.0=27bce4eee7 2.2.1=726a6dcd01 2.2.2=e448a9b857 2.2.3=ee69f02b3d 2.2.4=27121b0bdf 2.3.0=da838ae959
    2.3.1=82c141cc51 3.0.0=6673cd052c 3.1.0=3cea537223 3.1.1=83fd05a356 3.1.2=0b7f8abb15 3.1.3=a8a3f3ad30
    3.2.0=672174a5ba 3.2.0=9ee08a3b00 3.2.1=c24449f33c 3.2.1=ff15f0306b 4.0.0=c7d193f32e 4.1.0=1eb3cb2b3e
    4.2.0=694cdabd8b 4.3.0=26f96dfa69 4.3.1=5d5d22a312 4.3.2=1746f4ab65 4.3.3=65462800fd 4.3.4=0b2256b8c0
    4.3.5=89ef406dd8 4.3.6=834a144ee9 4.4.0=50769540e7 4.4.1=604373da63 4.4.2=84480863f2 4.4.3=b4b15b8c7c
    4.5.0=6f51ac03b9 4.6.0=65c4c4a1dd 4.6.1=4cec3d8aa0 4.6.2=ea165f8d65 5.0.0=330a01c490 6.0.0=b7c566a772
  ]],
  ["actions/download-artifact"] = [[
    2.0.1=1ac47ba4b6 2.0.2=381af06b42 2.0.3=80d2d4023c 2.0.4=b3cedea9be 2.0.5=c3f5d00c87 2.0.6=f8e41fbffe
    2.0.7=f144d3c391 2.0.8=4a7a711286 2.0.9=158ca71f7c 2.0.10=3be87be14a 2.1.0=f023be2c48 2.1.1=cbed621e49
    3.0.0=fb598a63ae 3.0.1=9782bd6a98 3.0.2=9bc31d5ccc 3.1.0=a9bc5e6ef2 3.1.0=ad191675b4 4.0.0=7a1cd3216c
    4.1.0=f44cd7b40b 4.1.1=6b208ae046 4.1.2=eaceaf801f 4.1.3=87c55149d9 4.1.4=c850b930e6 4.1.5=8caf195ad4
    4.1.6=9c19ed7fe5 4.1.7=65a9edc588 4.1.8=fa0a91b85d 4.1.9=cc20338598 4.2.0=b14cf4c926 4.2.1=95815c38cf
    4.3.0=d3f86a106a 5.0.0=634f93cb29 6.0.0=018cc2cf5b 7.0.0=37930b1c2a
  ]],
  ["actions/cache"] = [[
    4.1.0=2cdf405574
  ]],
}
