
// Those of GitHub's emoji codes that are at home in a build's summary. Any other code stays as it was written.

const EMOJI = new Map(
  `white_check_mark ✅ heavy_check_mark ✔️ ballot_box_with_check ☑️ x ❌ negative_squared_cross_mark ❎ heavy_multiplication_x ✖️
   o ⭕ warning ⚠️ no_entry ⛔ no_entry_sign 🚫 stop_sign 🛑 rotating_light 🚨 construction 🚧 exclamation ❗
   heavy_exclamation_mark ❗ grey_exclamation ❕ question ❓ grey_question ❔ bangbang ‼️ interrobang ⁉️ information_source ℹ️
   heavy_plus_sign ➕ heavy_minus_sign ➖ heavy_division_sign ➗ heavy_equals_sign 🟰 heavy_dollar_sign 💲 wavy_dash 〰️ infinity ♾️
   100 💯 1234 🔢 abc 🔤 ok 🆗 new 🆕 up 🆙 cool 🆒 free 🆓 sos 🆘 id 🆔 ng 🆖 vs 🆚 top 🔝 soon 🔜 back 🔙 end 🔚 on 🔛 a 🅰️ b 🅱️
   zero 0️⃣ one 1️⃣ two 2️⃣ three 3️⃣ four 4️⃣ five 5️⃣ six 6️⃣ seven 7️⃣ eight 8️⃣ nine 9️⃣ keycap_ten 🔟 hash #️⃣ asterisk *️⃣
   copyright ©️ registered ®️ tm ™️ recycle ♻️ radioactive ☢️ biohazard ☣️ beginner 🔰 sparkle ❇️ eight_spoked_asterisk ✳️
   passport_control 🛂 children_crossing 🚸 wheelchair ♿ put_litter_in_its_place 🚮 signal_strength 📶 name_badge 📛

   red_circle 🔴 orange_circle 🟠 yellow_circle 🟡 green_circle 🟢 large_blue_circle 🔵 purple_circle 🟣 brown_circle 🟤
   black_circle ⚫ white_circle ⚪ radio_button 🔘 red_square 🟥 orange_square 🟧 yellow_square 🟨 green_square 🟩 blue_square 🟦
   purple_square 🟪 brown_square 🟫 black_large_square ⬛ white_large_square ⬜ black_medium_square ◼️ white_medium_square ◻️
   black_small_square ▪️ white_small_square ▫️ black_square_button 🔲 white_square_button 🔳 large_blue_diamond 🔷
   large_orange_diamond 🔶 small_blue_diamond 🔹 small_orange_diamond 🔸 small_red_triangle 🔺 small_red_triangle_down 🔻

   arrow_up ⬆️ arrow_down ⬇️ arrow_left ⬅️ arrow_right ➡️ arrow_upper_right ↗️ arrow_lower_right ↘️ arrow_upper_left ↖️
   arrow_lower_left ↙️ arrow_up_down ↕️ left_right_arrow ↔️ arrow_heading_up ⤴️ arrow_heading_down ⤵️ arrow_right_hook ↪️
   leftwards_arrow_with_hook ↩️ arrows_clockwise 🔃 arrows_counterclockwise 🔄 repeat 🔁 repeat_one 🔂 twisted_rightwards_arrows 🔀
   arrow_forward ▶️ arrow_backward ◀️ arrow_up_small 🔼 arrow_down_small 🔽 arrow_double_up ⏫ arrow_double_down ⏬ fast_forward ⏩
   rewind ⏪ next_track_button ⏭️ previous_track_button ⏮️ play_or_pause_button ⏯️ pause_button ⏸️ stop_button ⏹️ record_button ⏺️

   +1 👍 thumbsup 👍 -1 👎 thumbsdown 👎 ok_hand 👌 clap 👏 wave 👋 raised_hands 🙌 raised_hand ✋ hand ✋ pray 🙏 muscle 💪 v ✌️
   metal 🤘 crossed_fingers 🤞 handshake 🤝 point_right 👉 point_left 👈 point_up ☝️ point_up_2 👆 point_down 👇 writing_hand ✍️
   eyes 👀 eye 👁️ brain 🧠 footprints 👣 bust_in_silhouette 👤 busts_in_silhouette 👥 construction_worker 👷 technologist 🧑‍💻
   detective 🕵️ shrug 🤷 facepalm 🤦 runner 🏃 running 🏃 mage 🧙 ninja 🥷 no_good 🙅 bow 🙇

   smile 😄 smiley 😃 grinning 😀 grin 😁 laughing 😆 joy 😂 rofl 🤣 sweat_smile 😅 blush 😊 wink 😉 innocent 😇 heart_eyes 😍
   star_struck 🤩 partying_face 🥳 sunglasses 😎 nerd_face 🤓 monocle_face 🧐 thinking 🤔 hugs 🤗 relieved 😌 smirk 😏
   slightly_smiling_face 🙂 upside_down_face 🙃 neutral_face 😐 expressionless 😑 no_mouth 😶 zipper_mouth_face 🤐 roll_eyes 🙄
   unamused 😒 grimacing 😬 confused 😕 worried 😟 slightly_frowning_face 🙁 frowning_face ☹️ frowning 😦 open_mouth 😮
   astonished 😲 flushed 😳 fearful 😨 cold_sweat 😰 sweat 😓 scream 😱 cry 😢 sob 😭 disappointed 😞 pensive 😔 weary 😩
   tired_face 😫 sleeping 😴 dizzy_face 😵 exploding_head 🤯 angry 😠 rage 😡 skull 💀 skull_and_crossbones ☠️ poop 💩 hankey 💩
   clown_face 🤡 ghost 👻 alien 👽 space_invader 👾 robot 🤖 see_no_evil 🙈 hear_no_evil 🙉 speak_no_evil 🙊
   heart ❤️ broken_heart 💔 orange_heart 🧡 yellow_heart 💛 green_heart 💚 blue_heart 💙 purple_heart 💜 black_heart 🖤
   white_heart 🤍 sparkling_heart 💖 boom 💥 collision 💥 dizzy 💫 dash 💨 zzz 💤 anger 💢 speech_balloon 💬 thought_balloon 💭

   rocket 🚀 tada 🎉 confetti_ball 🎊 balloon 🎈 gift 🎁 sparkles ✨ fire 🔥 zap ⚡ star ⭐ star2 🌟 trophy 🏆 medal_sports 🏅
   1st_place_medal 🥇 2nd_place_medal 🥈 3rd_place_medal 🥉 crown 👑 gem 💎 dart 🎯 game_die 🎲 jigsaw 🧩 art 🎨 magic_wand 🪄
   crystal_ball 🔮 performing_arts 🎭 video_game 🎮 goal_net 🥅 checkered_flag 🏁 triangular_flag_on_post 🚩 white_flag 🏳️
   black_flag 🏴 traffic_light 🚥 vertical_traffic_light 🚦 ambulance 🚑 fire_engine 🚒 truck 🚚 racing_car 🏎️ ship 🚢 anchor ⚓
   airplane ✈️ satellite 📡 artificial_satellite 🛰️ house 🏠 office 🏢 factory 🏭 building_construction 🏗️ bricks 🧱
   classical_building 🏛️ globe_with_meridians 🌐 earth_africa 🌍 earth_americas 🌎 earth_asia 🌏 world_map 🗺️ compass 🧭
   sunny ☀️ partly_sunny ⛅ cloud ☁️ cloud_with_rain 🌧️ umbrella ☔ open_umbrella ☂️ snowflake ❄️ ice_cube 🧊 rainbow 🌈 cyclone 🌀
   droplet 💧 ocean 🌊 crescent_moon 🌙 new_moon 🌑 full_moon 🌕 comet ☄️ thermometer 🌡️
   hourglass ⌛ hourglass_flowing_sand ⏳ stopwatch ⏱️ timer_clock ⏲️ alarm_clock ⏰ watch ⌚ clock1 🕐 clock2 🕑 clock3 🕒 clock4 🕓
   clock5 🕔 clock6 🕕 clock7 🕖 clock8 🕗 clock9 🕘 clock10 🕙 clock11 🕚 clock12 🕛 date 📅 calendar 📆 spiral_calendar 🗓️

   package 📦 label 🏷️ bookmark 🔖 bookmark_tabs 📑 memo 📝 pencil 📝 pencil2 ✏️ pen 🖊️ clipboard 📋 page_facing_up 📄
   page_with_curl 📃 scroll 📜 receipt 🧾 newspaper 📰 book 📖 open_book 📖 books 📚 notebook 📓 ledger 📒 spiral_notepad 🗒️
   closed_book 📕 green_book 📗 blue_book 📘 orange_book 📙 file_folder 📁 open_file_folder 📂 card_index_dividers 🗂️
   card_file_box 🗃️ file_cabinet 🗄️ wastebasket 🗑️ bar_chart 📊 chart_with_upwards_trend 📈 chart_with_downwards_trend 📉 chart 💹
   abacus 🧮 pushpin 📌 round_pushpin 📍 paperclip 📎 link 🔗 chains ⛓️ straight_ruler 📏 triangular_ruler 📐 scissors ✂️
   inbox_tray 📥 outbox_tray 📤 envelope ✉️ email 📧 incoming_envelope 📨 mailbox 📫 ticket 🎫 briefcase 💼 moneybag 💰 dollar 💵
   money_with_wings 💸 credit_card 💳 bell 🔔 no_bell 🔕 mega 📣 loudspeaker 📢 loud_sound 🔊 mute 🔇 bulb 💡 flashlight 🔦
   mag 🔍 mag_right 🔎 microscope 🔬 telescope 🔭 test_tube 🧪 alembic ⚗️ petri_dish 🧫 dna 🧬 stethoscope 🩺 adhesive_bandage 🩹
   pill 💊 syringe 💉 lock 🔒 unlock 🔓 closed_lock_with_key 🔐 lock_with_ink_pen 🔏 key 🔑 old_key 🗝️ shield 🛡️ door 🚪
   gear ⚙️ wrench 🔧 hammer 🔨 hammer_and_wrench 🛠️ hammer_and_pick ⚒️ pick ⛏️ nut_and_bolt 🔩 screwdriver 🪛 toolbox 🧰 clamp 🗜️
   balance_scale ⚖️ magnet 🧲 hook 🪝 broom 🧹 soap 🧼 thread 🧵 bomb 💣 coffin ⚰️ lipstick 💄 necktie 👔 safety_vest 🦺
   computer 💻 desktop_computer 🖥️ keyboard ⌨️ printer 🖨️ iphone 📱 floppy_disk 💾 cd 💿 dvd 📀 battery 🔋 electric_plug 🔌
   camera 📷 camera_flash 📸 movie_camera 🎥 clapper 🎬 framed_picture 🖼️ window 🪟 mortar_board 🎓

   bug 🐛 lady_beetle 🐞 beetle 🪲 ant 🐜 bee 🐝 spider 🕷️ spider_web 🕸️ snail 🐌 turtle 🐢 rabbit 🐰 snake 🐍 crab 🦀 whale 🐳
   whale2 🐋 dolphin 🐬 octopus 🐙 penguin 🐧 elephant 🐘 camel 🐫 unicorn 🦄 cat 🐱 dog 🐶 fox_face 🦊 hamster 🐹 monkey 🐒 owl 🦉
   bird 🐦 butterfly 🦋 t-rex 🦖 seedling 🌱 herb 🌿 four_leaf_clover 🍀 leaves 🍃 fallen_leaf 🍂 deciduous_tree 🌳
   evergreen_tree 🌲 cactus 🌵 apple 🍎 green_apple 🍏 cherries 🍒 egg 🥚 cookie 🍪 cake 🍰 birthday 🎂 pizza 🍕 popcorn 🍿
   coffee ☕ beer 🍺 beers 🍻 champagne 🍾`
    .match(/\S+ \S+/g)
    .map((pair) => pair.split(" ")),
);

// A code that is not known leaves its last colon to the next one, as in 12:30:rocket:.
function withEmoji(text) {
  const code = /:([a-z0-9_+-]+):/g;
  let [result, done] = ["", 0];
  for (let found; (found = code.exec(text)); ) {
    if (EMOJI.has(found[1])) [result, done] = [result + text.slice(done, found.index) + EMOJI.get(found[1]), code.lastIndex];
    else code.lastIndex--;
  }
  return result + text.slice(done);
}
