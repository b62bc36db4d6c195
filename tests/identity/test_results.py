import zipfile

import pytest

from importers.race.results import Options, read_results
from importers.race.times import distance, duration
from tracks.errors import PacerError

CLEAN = "Bib,Name,5K,10K,Half\n7,Ada,0:25:00,0:51:00,1:50:00\nF12,Bo,0:30:00,1:02:30,2:15:00\n"
AT_8_KM = [("7", "Ada", "2436.0"), ("F12", "Bo", "2970.0")]


@pytest.fixture
def timeline(table, tmp_path):
    def run(content, km=8, *options, name="results.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return [tuple(row.values()) for row in table("timeline", tmp_path / name, "--km", km, *options)]

    return run


def workbook(path, sheets):
    """The least that makes an XLSX file. Floats are formatted as [h]:mm:ss."""
    main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    links = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

    def cell(value):
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{value}</t></is></c>'
        return f'<c s="{int(isinstance(value, float))}"><v>{value}</v></c>'

    with zipfile.ZipFile(path, "w") as file:
        names = "".join(f'<sheet name="{name}" sheetId="{n}" r:id="s{n}"/>' for n, name in enumerate(sheets, 1))
        file.writestr("xl/workbook.xml", f'<workbook {main} xmlns:r="{links}"><sheets>{names}</sheets></workbook>')
        parts = (f'<Relationship Id="s{n}" Type="{links}/worksheet" Target="worksheets/{n}.xml"/>' for n in (1, 2, 3))
        file.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{''.join(parts)}</Relationships>")
        top = f'<Relationship Id="w" Type="{links}/officeDocument" Target="xl/workbook.xml"/>'
        file.writestr("_rels/.rels", f"<Relationships>{top}</Relationships>")
        formats = '<cellXfs><xf numFmtId="0"/><xf numFmtId="46"/></cellXfs>'
        file.writestr("xl/styles.xml", f"<styleSheet {main}>{formats}</styleSheet>")
        for n, rows in enumerate(sheets.values(), 1):
            data = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
            file.writestr(f"xl/worksheets/{n}.xml", f"<worksheet {main}><sheetData>{data}</sheetData></worksheet>")
    return path


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "Spring run 2024\n\n" + CLEAN.replace(",", ";").replace("\n", "\r\n;;;;\r\n") + "Printed on Monday",
        CLEAN.replace(",", "\t").encode("utf-8-sig"),
        "bib,name,5k,10k\n7,Ada,2.5E+01,5.1e1\nF12,Bo,3.0E+01,6.25E+01",
        "Pettorale,Nome,5 km,Tempo\n7,Ada,25:00,51:00\nF12,Bo,30:00,1:02:30",
        "HALF,10 km,NAME,km 5,Startnr.\n1:50:00,51:00,Ada,25:00,7.0\n2:15:00,1:02:30,Bo,30:00,F12",
        "bib,name,5k,10k,half\n7,Ada,25,51,110\nF12,Bo,30,62.5,135",
        "bib;name;5k;10k;half\n7;Ada;25,0;51,0;110,0\nF12;Bo;30,0;62,5;135,0",
        "bib,name,5000m,10000m\n7,Ada,1500,3060\nF12,Bo,1800,3750",
        "bib,name,5k,10k,15k\n7,Ada,25:00,26:00,27:00\nF12,Bo,30:00,32:30,33:00",
        "bib,name,5k,10k\n7,Ada,25:00:00,51:00:00\nF12,Bo,30:00:00,1:02:30",
        "bib,name,start time,5k,10k\n7,Ada,9:00,9:25:00,9:51:00\nF12,Bo,9:10,9:40:00,10:12:30",
        "bib,name,5K,5K Pace,5K Rank,Finish\n7,Ada,25m00s,5:00,1,0:51:00\nF12,Bo,30m,6:00,2,1h02m30s",
        "id,bib,name,cumulativeTime_5k,name_5k,cumulativeTime_10k\n1,7,Ada,25:00,5 km,51:00\n2,F12,Bo,30:00,5 km,62:30",
        "bib,name,0K-5K,5K-10K,10K-15K\n7,Ada,25:00,26:00,27:00\nF12,Bo,30:00,32:30,33:00",
        ",,5K,,10K,\nBib,Name,Time,Pace,Time,Pace\n7,Ada,25:00,5:00,51:00,5:06\nF12,Bo,30:00,6:00,62:30,6:15",
        "Bib,Name,5K,,10K,\n,,Time,Rank,Time,Rank\n7,Ada,25:00,1,51:00,1\nF12,Bo,30:00,2,62:30,2",
        "Bib,Competitor,K5,Finish Time (Gun),Finish Time (Net)\n7,Ada,25:00,52:00,51:00\nF12,Bo,30:00,63:00,62:30",
        "bib,name,5k,finish\n7,Ada,1500,3060\nF12,Bo,1800,3750",
        "event,bib,name,5k,time\n15K Day,7,Ada,25:00,51:00\n15K Day,F12,Bo,30:00,62:30",
        "bib,name,5k,finish_seconds\n7,Ada,1500,3060\nF12,Bo,1800,3750",
        "bib,name,5k,10k,15k\n7,Ada,25:00,51:00,DNF at 12 km\nF12,Bo,30:00,62:30,DQ (rule 144)",
        "event,bib,name,5k,time\nMarathon Weekend,7,Ada,25:00,51:00\nMarathon Weekend,F12,Bo,30:00,62:30",
    ],
)
def test_spellings_of_one_table_give_the_same_times(timeline, content):
    assert timeline(content) == AT_8_KM


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("1:02:03.5", 3723.5), ("1.02.03", 3723), ("1h02", 3720), ("62'03\"", 3723), ("1 day 0:00:01", 86401)],
)
def test_durations(text, seconds):
    assert duration(text).value == seconds


@pytest.mark.parametrize(
    ("name", "km"), [("km_21_1", 21.0975), ("42_2_km", 42.195), ("26.2M", 42.195), ("split_2_10k", 10), ("5-10 km", 10)]
)
def test_distances(name, km):
    assert distance(name) == km


@pytest.mark.parametrize(
    "names", ["Name,Surname\nAda,Ash", "Name,Vorname\nAsh,Ada", "First,Last\nAda,Ash", "Name,Last\nAda Ash,Ash"]
)
def test_the_parts_of_a_name_are_joined(timeline, names):
    assert timeline(names.replace("\n", ",10k\n") + ",50:00") == [("", "Ada Ash", "2400.0")]


def test_missing_and_faulty_splits_are_bridged_and_a_runner_who_stopped_has_no_time(timeline):
    rows = "1,A,25:00,-,1:15:00,1:40:00\n2,B,25:00,9:00,1:15:00,1:40:00\n3,C,25:00,DNF,,\n4,D,25:00,50:00,1:15:00,\n"
    assert [row[2] for row in timeline("bib,name,5k,10k,15k,20k\n" + rows, 12)] == ["3600.0", "3600.0", "", "3600.0"]


def test_each_race_has_its_own_finish_even_where_no_column_says_so(timeline):
    content = "bib,10k,20k,40k,time\n1,50:00,1:40:00,3:20:00,3:31:00\n2,50:00,1:40:00,,1:45:30\n"
    assert [row[2] for row in timeline(content, "half")] == ["6329.2", "6330.0"]
    assert [row[2] for row in timeline(content, 42.195)] == ["12660.0", ""]


def test_sheets_are_races_and_a_bib_in_both_is_told_apart(tmp_path):
    sheets = {
        "10K": [["Results"], ["Bib", "Name", "Wave", "Time"], [7, "Ada", "A", 3000 / 86400]],
        "Half marathon": [["Bib", "Name", "Time"], [7, "Bo", 6000 / 86400], [8, "Cy", 26 / 24 / 8]],
        "About": [["Printed on Monday"]],
    }
    runners = read_results([workbook(tmp_path / "r.xlsx", sheets)], Options()).runners
    assert [(one.identity, one.wave, one.km, one.seconds) for one in runners] == [
        ("10K 7", "10K A", (10,), (3000,)),
        ("Half marathon 7", "Half marathon", (21.0975,), (6000,)),
        ("8", "Half marathon", (21.0975,), (11700,)),
    ]


SECONDS_OR_HUNDREDTHS = "bib,10k\n" + "".join(f"{n},50.{n + 10}\n" for n in range(1, 30))


@pytest.mark.parametrize(
    ("content", "message", "options", "seconds"),
    [
        ("bib,CP1,CP2\n1,25:00,51:00", "'CP1'.*--split", ["--split", "CP1=5", "--split", "cp2=10"], "2436.0"),
        ("bib,time\n1,50:00", "'time'.*--distance", ["--distance", "10"], "2400.0"),
        ("bib,10k,10 km\n1,50:00,51:00", "'10k' and '10 km'.*--split", ["--split", "10k=10"], "2400.0"),
        ("No,Nr,10k\n1,5,50:00", "'No' and 'Nr'.*--column bib=", ["--column", "bib=Nr"], "2400.0"),
        ("bib,lot,10k\n1,a,50:00\n1,b,55:00", "lines 2 and 3.*--column race=", ["--column", "race=lot"], "2400.0"),
        (SECONDS_OR_HUNDREDTHS, "'10k'.*--times minutes", ["--times", "min.sec"], "2408.8"),
        ("Rajtszam,10k\n31,50:00\n17,55:00", "'Rajtszam' may hold the bibs", ["--column", "bib=Rajtszam"], "2400.0"),
        ("Points,10k\n31,50:00\n17,55:00", "--column bib= for none", ["--column", "bib="], "2400.0"),
        ("bib,off,10k\n1,9:00,9:50:00", "'10k'.*--times clock", ["--column", "start=off"], "2400.0"),
    ],
)
def test_what_is_ambiguous_names_the_column_and_the_option_that_settles_it(
    timeline, content, message, options, seconds
):
    with pytest.raises(PacerError, match=message):
        timeline(content)
    assert timeline(content, 8, *options)[0][2] == seconds


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no runners"),
        (CLEAN.replace("Bo", "Zoë").encode("cp1252"), 'line 3 is not UTF-8 text; save the table as "CSV UTF-8"'),
        (CLEAN.encode("utf-16"), "line 1 is not UTF-8"),
        (CLEAN.replace("0:51:00", "0:5l:00"), "line 2: '0:5l:00' in column '10K'"),
        (CLEAN.replace("Ada", "Ada,Jr"), "line 2 has more cells"),
        ("bib,5k\n1,25:00", "past the last split"),
        ("bib,name\n1,Ada", "holds no times"),
    ],
)
def test_bad_tables_are_refused(timeline, content, message):
    with pytest.raises(PacerError, match=message):
        timeline(content)


def test_a_damaged_workbook_is_refused(timeline):
    with pytest.raises(PacerError, match="cannot be read as a spreadsheet"):
        timeline(b"PK\x03\x04 and no more", name="results.xlsx")


def test_names_stay_text(timeline):
    assert timeline("bib,name,10k\n1,=1+1,50:00\n2,Zoë,50:00")[:2] == [
        ("1", "'=1+1", "2400.0"),
        ("2", "Zoë", "2400.0"),
    ]


@pytest.mark.parametrize(
    ("name", "count", "first"),
    [
        ("boston-2017-hms", 10000, 5003.8),
        ("chicago-splits-only", 98, 15256),
        ("berlin-100-miles-2022-semicolon", 150, 6295),
    ],
)
def test_published_tables(table, shared, name, count, first):
    rows = table("timeline", shared / f"data/results/{name}.csv", "--km", 27)
    assert len(rows) == count
    assert float(rows[0]["seconds"]) == pytest.approx(first, abs=1)


def test_a_row_for_each_split_is_not_taken_for_several_races(tmp_path):
    rows = "7,Ada,5K,0:25:00\n7,Ada,10K,0:51:00\n8,Bo,5K,0:30:00\n8,Bo,10K,1:02:30\n"
    (tmp_path / "long.csv").write_text("Bib,Name,Distance,Time\n" + rows)
    with pytest.raises(PacerError, match="a row for each 'Distance'"):
        read_results([tmp_path / "long.csv"], Options())
    assert len(read_results([tmp_path / "long.csv"], Options({"race": "Distance"})).runners) == 4


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("name,bib,10k\nAda,1,50:00\nBo,2,50:00\nSum,3,50:00\nMean,4,50:00", ["Ada", "Bo", "Sum", "Mean"]),
        ("name,bib,10k\nMean,7,50:00", ["Mean"]),
        ("last,first,10k\nSum,Wei,50:00\nAsh,Ada,50:00\nMean,,50:00", ["Wei Sum", "Ada Ash"]),
        ("name,bib,10k\nAda,7,50:00\nBo,8,50:00\nTotal,2,1:40:00\nMean,7.5,50:00\nSum,,1:40:00", ["Ada", "Bo"]),
        ("bib,name,10k\n7,Ada,50:00\nMean,1,50:00", ["Ada"]),
    ],
)
def test_a_runner_may_be_called_like_a_summary(timeline, content, names):
    assert [name for _, name, _ in timeline(content)] == names


@pytest.mark.parametrize(
    "content",
    [
        "start,5k,10k\n0:00:00,25:00,50:00\n0:08:00,38:00,1:08:00\n0:12:00,47:00,1:22:00",
        "start,5k,10k\n0:00:00,25:00,50:00\n0:08:00,30:00,1:00:00\n0:12:00,35:00,1:10:00",
        "start,5k,10k\n0:00,25:00,50:00\n8:00,38:00,1:08:00\n12:00,47:00,1:22:00",
        "start,5k,gun time\n0:00:00,25:00,50:00\n0:40:00,30:00,1:40:00\n0:50:00,35:00,2:00:00",
        "race,start,gun time\n10K,0:00:00,50:00\n10K,0:08:00,1:08:00\n10K,0:12:00,1:22:00",
        "race,start,chip time\n10K,0:00:00,50:00\n10K,0:08:00,1:00:00\n10K,0:12:00,1:10:00",
    ],
)
def test_the_wait_for_the_start_line_is_no_part_of_a_runners_time(timeline, content):
    assert [row[2] for row in timeline(content)] == ["2400.0", "2880.0", "3360.0"]


@pytest.mark.parametrize("content", ["start,5k,10k\n0:00:20,25:20,50:20", "race,start,time\n10K,0:00:20,50:20"])
def test_times_that_may_hold_that_wait_need_an_option(timeline, content):
    with pytest.raises(PacerError, match=r"'start'.*--times gun or --times net"):
        timeline(content)
    assert [timeline(content, 10, "--times", how)[0][2] for how in ("gun", "net")] == ["3000.0", "3020.0"]


def half_marathon(header):
    """Two runners' place, bib, time, place and pace at 10 and at 20 km, and their finish time and pace."""
    return (
        f"{header}\n1.0;101;00:40:10;1.0;4.0167;01:20:20;1.0;4.0167;01:24:44;4.0163\n"
        "2.0;102;00:42:10;2.0;4.2167;01:24:20;2.0;4.2167;01:28:58;4.2169\n"
    )


def test_tempo_is_a_pace_where_it_is_too_short_for_a_time(timeline):
    splits = ";".join(f"{km} km {what}" for km in (10, 20) for what in ("Czas", "Miejsce Open", "Tempo"))
    rows = timeline(half_marathon(f"Miejsce;Numer startowy;{splits};Czas;Tempo"), "half")
    assert rows == [("101", "", "5084.0"), ("102", "", "5338.0")]


def test_a_finish_that_contradicts_the_splits_is_questioned(timeline):
    content = half_marathon("Rank;Bib;10k;10k rank;10k pace;20k;20k rank;20k pace;Ido;Result")
    with pytest.raises(PacerError, match=r"'Result' gives a finish .* 247 minutes, and the splits lead to 87"):
        timeline(content, "half", "--distance", "half")
    assert [row[2] for row in timeline(content, "half", "--column", "finish=Ido")] == ["5084.0", "5338.0"]
